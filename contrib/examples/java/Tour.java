import static java.nio.charset.StandardCharsets.UTF_8;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;

/**
 * Writes, appends to, lists and reads a file with Hadoop's own client.
 *
 * <pre>java -cp "$(hadoop classpath)" Tour.java webhdfs://127.0.0.1:9870/tour</pre>
 */
public class Tour {
  public static void main(String[] args) throws Exception {
    Path dir = new Path(args[0]);
    Path file = new Path(dir, "greeting");
    FileSystem fs = dir.getFileSystem(new Configuration());

    try (FSDataOutputStream out = fs.create(file)) {
      out.write("hello\n".getBytes(UTF_8));
    }
    try (FSDataOutputStream out = fs.append(file)) {
      out.write("from Java\n".getBytes(UTF_8));
    }
    for (FileStatus status : fs.listStatus(dir)) {
      BlockLocation block = fs.getFileBlockLocations(status, 0, 1)[0];
      System.out.printf("%s: %d bytes, %d replicas%n", status.getPath().getName(), status.getLen(), block.getHosts().length);
    }
    try (FSDataInputStream in = fs.open(file)) {
      in.seek(6);
      in.transferTo(System.out);
    }
  }
}
