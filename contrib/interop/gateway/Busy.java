import java.io.File;
import java.util.Arrays;
import java.util.Random;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * Adds to one log, and writes, renames and reads other files, until a local file exists. It fails unless every byte is right.
 *
 * <p>Arguments: DIRECTORY STOP_FILE [SETTING_TO_TURN_ON]
 */
public class Busy {
  static final int BLOCK = 1 << 20, RECORD = 70_001;
  static final byte[] NOISE = new byte[3 * BLOCK + 17];

  public static void main(String[] args) throws Exception {
    var conf = new Configuration();
    if (args.length > 2) {
      conf.setBoolean(args[2], true);
    }
    new Random(1).nextBytes(NOISE);
    Path dir = new Path(args[0]), log = new Path(dir, "log"), draft = new Path(dir, "draft"), done = new Path(dir, "done");
    FileSystem fs = dir.getFileSystem(conf);
    int rounds = 0;
    try (var out = fs.create(log, true, 4096, (short) 3, BLOCK)) {
      for (; !new File(args[1]).exists(); rounds++) {
        out.write(NOISE, rounds, RECORD);
        out.hflush();
        try (var large = fs.create(draft, true, 4096, (short) 3, BLOCK)) {
          large.write(NOISE);
        }
        fs.delete(done, false);
        require(fs.rename(draft, done), "the rename");
        try (var in = fs.open(done)) {
          require(Arrays.equals(in.readAllBytes(), NOISE), "the large file");
        }
        System.out.println("round");
      }
    }
    try (var in = fs.open(log)) {
      for (int i = 0; i < rounds; i++) {
        require(Arrays.equals(in.readNBytes(RECORD), 0, RECORD, NOISE, i, i + RECORD), "record " + i);
      }
      require(in.read() < 0, "the log's end");
    }
  }

  static void require(boolean right, String what) {
    if (!right) {
      throw new IllegalStateException(what + " is wrong");
    }
  }
}
