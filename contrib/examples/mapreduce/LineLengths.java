import java.io.IOException;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.mapreduce.*;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.lib.reduce.LongSumReducer;

/**
 * Counts the lines of each length. Nothing in it is particular to dfs.
 *
 * <pre>
 * javac -cp "$(hadoop classpath)" -d classes LineLengths.java &amp;&amp; jar cf job.jar -C classes .
 * hadoop jar job.jar LineLengths webhdfs://127.0.0.1:9870/in webhdfs://127.0.0.1:9870/out
 * </pre>
 */
public class LineLengths {
  public static class Measure extends Mapper<LongWritable, Text, IntWritable, LongWritable> {
    @Override
    protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
      context.write(new IntWritable(line.getLength()), new LongWritable(1));
    }
  }

  public static void main(String[] args) throws Exception {
    Job job = Job.getInstance();
    job.setJarByClass(LineLengths.class);
    job.setMapperClass(Measure.class);
    job.setCombinerClass(LongSumReducer.class);
    job.setReducerClass(LongSumReducer.class);
    job.setOutputKeyClass(IntWritable.class);
    job.setOutputValueClass(LongWritable.class);
    FileInputFormat.addInputPath(job, new Path(args[0]));
    FileOutputFormat.setOutputPath(job, new Path(args[1]));
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
