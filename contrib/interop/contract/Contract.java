import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options.HandleOpt;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.contract.*;
import org.junit.runner.*;
import org.junit.runner.notification.*;

/**
 * Runs Hadoop's contract tests against a file system, which they empty. For each
 * test it prints PASS, FAIL or SKIP, and its name.
 *
 * <pre>hadoop Contract hdfs://localhost:8020</pre>
 */
public class Contract extends AbstractFSContract implements ContractOptions {
  static URI uri;

  static final String[] HOLDS = {
    IS_CASE_SENSITIVE, RENAME_RETURNS_FALSE_IF_DEST_EXISTS, RENAME_RETURNS_FALSE_IF_SOURCE_MISSING,
    SUPPORTS_APPEND, SUPPORTS_ATOMIC_DIRECTORY_DELETE, SUPPORTS_ATOMIC_RENAME,
    SUPPORTS_BLOCK_LOCALITY, SUPPORTS_CONCAT, SUPPORTS_GETFILESTATUS, SUPPORTS_POSITIONED_READABLE,
    SUPPORTS_SEEK, SUPPORTS_SETTIMES, SUPPORTS_STRICT_EXCEPTIONS, SUPPORTS_UNIX_PERMISSIONS,
    SUPPORTS_SEEK_ON_CLOSED_FILE, SUPPORTS_AVAILABLE_ON_CLOSED_FILE, TEST_ROOT_TESTS_ENABLED,
  };

  /** These hold too for hdfs://, whose client has more than that of WebHDFS. */
  static final String[] HOLDS_FOR_HDFS = {
    REJECTS_SEEK_PAST_EOF, SUPPORTS_HFLUSH, SUPPORTS_HSYNC, SUPPORTS_UNBUFFER, SUPPORTS_FILE_REFERENCE, SUPPORTS_CONTENT_CHECK,
  };

  static boolean isHdfs() { return uri.getScheme().equals("hdfs"); }

  /** Marks the tests of what only the client of hdfs:// has. */
  interface HdfsOnly {}

  Contract(Configuration conf) {
    super(conf);
    for (String option : HOLDS) {
      conf.setBoolean(getConfKey(option), true);
    }
    for (String option : HOLDS_FOR_HDFS) {
      conf.setBoolean(getConfKey(option), isHdfs());
    }
    conf.setLong("dfs.blocksize", 1 << 20); // the tests write files of several blocks
    conf.setInt(getConfKey(TEST_RANDOM_SEEK_COUNT), 100);
  }

  @Override public FileSystem getTestFileSystem() throws IOException { return FileSystem.get(uri, getConf()); }
  @Override public String getScheme() { return uri.getScheme(); }
  @Override public Path getTestPath() { return new Path("/test"); }

  public static void main(String[] args) {
    uri = URI.create(args[0]);
    JUnitCore junit = new JUnitCore();
    junit.addListener(new Reporter());
    junit.run(java.util.Arrays.stream(Contract.class.getDeclaredClasses())
        .filter(AbstractFSContractTestBase.class::isAssignableFrom)
        .filter(test -> isHdfs() || !HdfsOnly.class.isAssignableFrom(test)).toArray(Class<?>[]::new));
    System.exit(0);
  }

  static class Reporter extends RunListener {
    String outcome;

    @Override public void testStarted(Description test) { outcome = "PASS"; }
    @Override public void testAssumptionFailure(Failure failure) { note("SKIP", failure.getDescription() + ": " + failure.getMessage()); }
    @Override public void testFailure(Failure failure) { note("FAIL", failure.getDescription() + ": " + failure.getTrimmedTrace()); }

    void note(String outcome, String why) {
      this.outcome = outcome;
      System.err.println(outcome + " " + why);
    }

    @Override public void testFinished(Description test) {
      System.out.println(outcome + " " + test.getTestClass().getSimpleName() + "." + test.getMethodName());
    }
  }

  public static class Append extends AbstractContractAppendTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class BulkDelete extends AbstractContractBulkDeleteTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Concat extends AbstractContractConcatTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class ContentSummary extends AbstractContractContentSummaryTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class CopyFromLocal extends AbstractContractCopyFromLocalTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Create extends AbstractContractCreateTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Delete extends AbstractContractDeleteTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class GetFileStatus extends AbstractContractGetFileStatusTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Mkdir extends AbstractContractMkdirTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Open extends AbstractContractOpenTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Rename extends AbstractContractRenameTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class RootDirectory extends AbstractContractRootDirectoryTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Seek extends AbstractContractSeekTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class SetTimes extends AbstractContractSetTimesTest {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class GetEnclosingRoot extends AbstractContractGetEnclosingRoot {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class MultipartUploader extends AbstractContractMultipartUploaderTest {
    @Override protected int partSizeInBytes() { return 1024; }
    @Override protected boolean finalizeConsumesUploadIdImmediately() { return true; }
    @Override protected boolean supportsConcurrentUploadsToSamePath() { return true; }
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class LeaseRecovery extends AbstractContractLeaseRecoveryTest implements HdfsOnly {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class SafeMode extends AbstractContractSafeModeTest implements HdfsOnly {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class Unbuffer extends AbstractContractUnbufferTest implements HdfsOnly {
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class PathHandle extends AbstractContractPathHandleTest implements HdfsOnly {
    public PathHandle(String name, HandleOpt[] options, boolean serialized) { super(name, options, serialized); }
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }

  public static class VectoredRead extends AbstractContractVectoredReadTest {
    public VectoredRead(String bufferType) { super(bufferType); }
    @Override protected AbstractFSContract createContract(Configuration conf) { return new Contract(conf); }
  }
}
