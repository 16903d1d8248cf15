import java.net.URI;
import java.util.*;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/**
 * The workloads of hadoop-client. For each it prints a title, a tab, and the median rate of the timed rounds.
 *
 * <p>Arguments: URI ROUNDS PERCENT
 */
public class HadoopLoad {
  static final int MIB = 1 << 20, SMALL = 4096, THREADS = 32, WARM_ROUNDS = 4;
  static final byte[] NOISE = new byte[MIB];
  static final Map<String, List<Double>> RATES = new LinkedHashMap<>();
  static FileSystem fs;

  interface Step {
    void run(int number) throws Exception;
  }

  public static void main(String[] args) throws Exception {
    fs = FileSystem.get(URI.create(args[0]), new Configuration());
    int rounds = Integer.parseInt(args[1]), percent = Integer.parseInt(args[2]);
    new Random(1).nextBytes(NOISE);
    for (int round = -WARM_ROUNDS; round < rounds; round++) {
      if (round == 0) {
        RATES.clear();
      }
      Path dir = new Path("/round" + round);
      large(new Path(dir, "large"), (round < 0 ? 128 : 512) * percent / 100, 30 * percent);
      logs(dir, 5 * percent);
      small(dir, 10 * percent);
      names(dir, 100 * percent);
    }
    RATES.forEach((title, all) -> {
      double[] timed = all.stream().mapToDouble(rate -> rate).sorted().toArray();
      System.out.printf(Locale.ROOT, "%s\t%.1f%n", title, (timed[(rounds - 1) / 2] + timed[rounds / 2]) / 2);
    });
  }

  static void large(Path file, int mebibytes, int reads) throws Exception {
    measure("Write a file of " + mebibytes + " MiB (MiB/s)", mebibytes, 1, 1, once -> write(file, mebibytes, MIB));
    byte[] chunk = new byte[MIB];
    try (var in = fs.open(file)) {
      measure("Read it (MiB/s)", mebibytes, mebibytes, 1, i -> {
        in.readFully(chunk);
        require(Arrays.equals(chunk, NOISE));
      });
      measure("Read 4 KiB of it at random (/s)", reads, reads, 1, i -> {
        long offset = ThreadLocalRandom.current().nextLong((long) mebibytes * MIB / SMALL) * SMALL;
        in.readFully(offset, chunk, 0, SMALL);
        require(Arrays.equals(chunk, 0, SMALL, NOISE, (int) (offset % MIB), (int) (offset % MIB) + SMALL));
      });
    }
  }

  static void logs(Path dir, int records) throws Exception {
    for (String call : List.of("hsync", "hflush")) {
      try (var out = fs.create(new Path(dir, call))) {
        measure("Append 1,000 bytes and " + call + " (/s)", records, records, 1, i -> {
          out.write(NOISE, 0, 1000);
          if (call.equals("hsync")) {
            out.hsync();
          } else {
            out.hflush();
          }
        });
      }
    }
  }

  static void small(Path dir, int files) throws Exception {
    inThreads("Write files of 4 KiB", files, i -> write(new Path(dir, "small/" + i), 1, SMALL));
    inThreads("Read them", files, i -> {
      try (var in = fs.open(new Path(dir, "small/" + i))) {
        require(Arrays.equals(in.readAllBytes(), 0, SMALL, NOISE, 0, SMALL));
      }
    });
  }

  static void names(Path dir, int count) throws Exception {
    inThreads("Create and close empty files", count, i -> write(new Path(dir, "names/f" + i), 0, 0));
    inThreads("mkdirs", count, i -> require(fs.mkdirs(new Path(dir, "names/d" + i))));
    inThreads("getFileStatus", count, i -> require(fs.getFileStatus(new Path(dir, "names/f" + i)).isFile()));
    inThreads("rename", count, i -> require(fs.rename(new Path(dir, "names/f" + i), new Path(dir, "names/g" + i))));
    inThreads("delete", count, i -> require(fs.delete(new Path(dir, "names/g" + i), false)));
    inThreads("msync, for which neither server has any work", count, i -> fs.msync());
  }

  static void write(Path file, int pieces, int length) throws Exception {
    try (var out = fs.create(file, false)) {
      for (int i = 0; i < pieces; i++) {
        out.write(NOISE, 0, length);
      }
    }
  }

  static void inThreads(String title, int count, Step step) throws Exception {
    measure(title + ", " + THREADS + " threads (/s)", count, count, THREADS, step);
  }

  /** Runs some steps, and notes how many units they have done in a second. */
  static void measure(String title, int units, int steps, int threads, Step step) throws Exception {
    var shares = new ArrayList<Callable<Void>>();
    for (int thread = 0; thread < threads; thread++) {
      int first = thread;
      shares.add(() -> {
        for (int i = first; i < steps; i += threads) {
          step.run(i);
        }
        return null;
      });
    }
    new ProcessBuilder("sync").start().waitFor();
    var pool = Executors.newFixedThreadPool(threads);
    long start = System.nanoTime();
    try {
      for (var outcome : pool.invokeAll(shares)) {
        outcome.get();
      }
    } finally {
      pool.shutdown();
    }
    RATES.computeIfAbsent(title, key -> new ArrayList<>()).add(units * 1e9 / (System.nanoTime() - start));
  }

  static void require(boolean right) {
    if (!right) {
      throw new IllegalStateException("the file system gave a wrong answer");
    }
  }
}
