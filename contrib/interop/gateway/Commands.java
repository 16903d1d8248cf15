import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.util.ToolRunner;

/** Runs a `hadoop fs` command for each line of its input, on one file system and in one JVM. It stops at the first that fails. */
public class Commands {
  public static void main(String[] args) throws Exception {
    var lines = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = lines.readLine()) != null; ) {
      var conf = new Configuration();
      conf.set("fs.defaultFS", args[0]);
      if (ToolRunner.run(conf, new FsShell(), line.strip().split(" ")) != 0) {
        throw new IllegalStateException(line + " failed");
      }
    }
  }
}
