import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.util.ToolRunner;

/**
 * Does what `hadoop fs` does for each line of its input, without a JVM for each. A line is
 * arguments with tabs between them. The command's streams are the files in, out and err of the
 * folder that this program is given, and the answer is a line with the exit status.
 */
public class ShellServer {
  public static void main(String[] args) throws Exception {
    var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    PrintStream answers = System.out;
    var defaults = new Configuration();
    defaults.set("dfs.checksum.combine.mode", "COMPOSITE_CRC");
    for (String line; (line = commands.readLine()) != null; ) {
      int status;
      try (InputStream in = new FileInputStream(args[0] + "/in");
          var out = new PrintStream(args[0] + "/out", StandardCharsets.UTF_8);
          var err = new PrintStream(args[0] + "/err", StandardCharsets.UTF_8)) {
        System.setIn(in);
        System.setOut(out);
        System.setErr(err);
        status = ToolRunner.run(new Configuration(defaults), new FsShell(), line.split("\t", -1));
      }
      FileSystem.closeAll(); // or the next command would inherit this one's -D
      answers.println(status & 255);
    }
  }
}
