import java.io.StringWriter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.SafeModeAction;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.namenode.NNThroughputBenchmark;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.apache.log4j.SimpleLayout;
import org.apache.log4j.WriterAppender;

/**
 * Does to HDFS what beside-hdfs has `dfs bench` do, in one JVM, and prints "ROUND ROW RATE" lines.
 * Round 0 is the warm-up. It leaves the small files in place, and ends with a checkpoint.
 *
 * <p>Arguments: ROUNDS MEBIBYTES FILES OPERATIONS THREADS
 */
public class HdfsLoad {
  static final int CHUNK = 1 << 20;
  static final byte[] NOISE = new byte[CHUNK];
  static final String[][] OPERATIONS = {
    {"create", "-op create -close -files"},
    {"mkdir", "-op mkdirs -dirs"},
    {"stat", "-op fileStatus -files"},
    {"rename", "-op rename -files"},
    {"delete", "-op delete -files"},
  };

  static DistributedFileSystem fs;
  static int threads;

  public static void main(String[] args) throws Exception {
    int[] numbers = Arrays.stream(args).mapToInt(Integer::parseInt).toArray();
    int rounds = numbers[0], mebibytes = numbers[1], files = numbers[2], operations = numbers[3];
    threads = numbers[4];
    new Random(1).nextBytes(NOISE);
    fs = (DistributedFileSystem) FileSystem.newInstance(new HdfsConfiguration());

    for (int round = 0; round <= rounds; round++) {
      Path large = new Path("/large"), small = new Path("/small/" + round);
      print(round, "write", mebibytes / seconds(() -> write(large, mebibytes, CHUNK)));
      print(round, "read", mebibytes / seconds(() -> read(large, mebibytes)));
      fs.delete(large, false);
      print(round, "files", files / seconds(() -> writeSmall(small, files)));
      for (String[] operation : OPERATIONS) {
        print(round, operation[0], throughput(operation[1] + " " + operations));
      }
    }
    fs.setSafeMode(SafeModeAction.ENTER);
    fs.saveNamespace();
    System.exit(0); // the benchmark leaves threads behind
  }

  static void print(int round, String row, double rate) {
    System.out.printf(Locale.ROOT, "%d %s %.1f%n", round, row, rate);
  }

  static double seconds(Callable<Void> work) throws Exception {
    new ProcessBuilder("sync").start().waitFor();
    long start = System.nanoTime();
    work.call();
    return (System.nanoTime() - start) / 1e9;
  }

  static Void write(Path file, int pieces, int length) throws Exception {
    try (var out = fs.create(file, false)) {
      for (int i = 0; i < pieces; i++) {
        out.write(NOISE, 0, length);
      }
    }
    return null;
  }

  static Void read(Path file, int chunks) throws Exception {
    byte[] chunk = new byte[CHUNK];
    try (var in = fs.open(file)) {
      for (int i = 0; i < chunks; i++) {
        in.readFully(chunk);
        if (!Arrays.equals(chunk, NOISE)) {
          throw new IllegalStateException(file + " does not hold what was written");
        }
      }
    }
    return null;
  }

  static Void writeSmall(Path dir, int files) throws Exception {
    var writes = new ArrayList<Callable<Void>>();
    for (int i = 0; i < files; i++) {
      Path file = new Path(dir, String.format("bench-00000000-%08d", i));
      writes.add(() -> write(file, 1, 4096));
    }
    var pool = Executors.newFixedThreadPool(threads);
    try {
      for (var outcome : pool.invokeAll(writes)) {
        outcome.get();
      }
    } finally {
      pool.shutdown();
    }
    return null;
  }

  /** Runs NNThroughputBenchmark over RPC, which gives its result only to its log. */
  static double throughput(String arguments) throws Exception {
    var text = new StringWriter();
    Logger log = Logger.getLogger(NNThroughputBenchmark.class);
    log.removeAllAppenders();
    log.addAppender(new WriterAppender(new SimpleLayout(), text));
    log.setAdditivity(false);
    log.setLevel(Level.INFO);
    String spread = arguments.contains("mkdirs") ? " -dirsPerDir 1000" : " -filesPerDir 1000 -blockSize 134217728";
    String line = arguments + spread + " -threads " + threads;
    seconds(() -> {
      NNThroughputBenchmark.runBenchmark(new HdfsConfiguration(), line.split(" "));
      return null;
    });
    var rate = Pattern.compile("Ops per sec: (\\S+)").matcher(text.toString());
    if (!rate.find() || text.toString().contains("ERROR - ")) {
      throw new IllegalStateException(line + " failed:\n" + text);
    }
    return Double.parseDouble(rate.group(1));
  }
}
