import static org.junit.Assert.*;

import java.io.FileNotFoundException;
import java.net.URI;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.*;
import org.apache.hadoop.fs.permission.*;
import org.apache.hadoop.hdfs.web.WebHdfsFileSystem;

/** Has Hadoop's client make and decode each operation that the contract tests leave out. */
public class Operations {
  static WebHdfsFileSystem fs;
  static final Path dir = new Path("/operations");
  static final Path file = new Path(dir, "a b+c;d%20é");

  public static void main(String[] args) throws Exception {
    fs = (WebHdfsFileSystem) FileSystem.get(URI.create(args[0]), new Configuration());
    writing();
    attributes();
    snapshots();
    cluster();
    trash();
    System.out.println("ok");
  }

  static void writing() throws Exception {
    // As a job's submission does: the mode is set while the stream is open.
    try (FSDataOutputStream out = FileSystem.create(fs, file, new FsPermission("640"))) {
      assertTrue(fs.setReplication(file, (short) 2));
      out.write(new byte[100]);
    }
    assertTrue(fs.truncate(file, 60));
    FileStatus status = fs.getFileStatus(file);
    assertEquals("60 2 rw-r-----", status.getLen() + " " + status.getReplication() + " " + status.getPermission());
    assertEquals("MD5-of-0MD5-of-512CRC32C", fs.getFileChecksum(file).getAlgorithmName());

    Path link = new Path(dir, "link");
    fs.createSymlink(file, link, false);
    assertEquals(file, fs.getLinkTarget(link));
    assertTrue(fs.getFileLinkStatus(link).isSymlink());
    assertThrows(FileAlreadyExistsException.class, () -> fs.rename(link, file, Options.Rename.NONE));
    assertThrows(FileNotFoundException.class, () -> fs.rename(new Path(dir, "none"), file, Options.Rename.OVERWRITE));
    assertTrue(fs.delete(link, false));

    // Only older clients use GET_BLOCK_LOCATIONS of their own accord.
    String[] paths = fs.getFileBlockLocations(file, 0, 60)[0].getTopologyPaths();
    java.lang.reflect.Field modern = WebHdfsFileSystem.class.getDeclaredField("isServerHCFSCompatible");
    modern.setAccessible(true);
    modern.set(fs, false);
    for (String path : List.of(paths[0], fs.getFileBlockLocations(file, 0, 60)[0].getTopologyPaths()[0])) {
      assertTrue(path, path.matches("/rack[12]/.+:[0-9]+"));
    }
  }

  static void attributes() throws Exception {
    fs.setOwner(file, "daemon", "4321");
    assertEquals("daemon 4321", fs.getAclStatus(file).getOwner() + " " + fs.getFileStatus(file).getGroup());
    fs.access(file, FsAction.READ_WRITE);
    fs.setXAttr(file, "user.bytes", new byte[] {0, -1});
    fs.setXAttr(file, "user.empty", null);
    assertArrayEquals(new byte[] {0, -1}, fs.getXAttr(file, "user.bytes"));
    assertEquals(0, fs.getXAttrs(file).get("user.empty").length);
    fs.removeXAttr(file, "user.bytes");
    assertEquals(List.of("user.empty"), fs.listXAttrs(file));

    fs.setQuota(dir, 10, 1 << 30);
    assertEquals(10, fs.getQuotaUsage(dir).getQuota());
    assertEquals(1 << 30, fs.getContentSummary(dir).getSpaceQuota());
    fs.removeAcl(file);

    Path coded = new Path("/coded");
    fs.mkdirs(coded);
    fs.setErasureCodingPolicy(coded, "RS-3-2-1024k");
    assertEquals(3, fs.getErasureCodingPolicy(coded).getNumDataUnits());
    assertTrue(fs.getFileStatus(coded).isErasureCoded());
    fs.unsetErasureCodingPolicy(coded);
    assertFalse(fs.getFileStatus(coded).isErasureCoded());
  }

  static void snapshots() throws Exception {
    fs.allowSnapshot(dir);
    assertEquals(60, fs.getFileStatus(new Path(fs.createSnapshot(dir, "first"), file.getName())).getLen());
    fs.mkdirs(new Path(dir, "new"));
    fs.renameSnapshot(dir, fs.createSnapshot(dir, null).getName(), "second");
    assertEquals("[+\t./new]", fs.getSnapshotDiffReport(dir, "first", "second").getDiffList().toString());
    assertEquals(new Path(dir, ".snapshot/second"), fs.getSnapshotListing(dir)[1].getFullPath());
    assertEquals(dir, fs.getSnapshottableDirectoryList()[0].getFullPath());
    fs.deleteSnapshot(dir, "first");
    fs.deleteSnapshot(dir, "second");
  }

  static void cluster() throws Exception {
    assertEquals(128 << 20, fs.getServerDefaults().getBlockSize());
    assertTrue(fs.getStatus(dir).getRemaining() > 0);
    assertEquals("/user/root", fs.getHomeDirectory().toUri().getPath());
    assertEquals(3, fs.getAllErasureCodingPolicies().size());
    assertEquals(Set.of("rs"), fs.getAllErasureCodingCodecs().keySet());
    var token = org.apache.hadoop.security.UserGroupInformation.getCurrentUser().getTokens().iterator().next();
    assertTrue(token.toString(), token.toString().contains("root"));
    assertTrue(fs.renewDelegationToken(token) > System.currentTimeMillis());
  }

  static void trash() throws Exception {
    Configuration conf = new Configuration();
    conf.setInt("fs.trash.interval", 60);
    assertTrue(Trash.moveToAppropriateTrash(fs, file, conf));
    assertFalse(fs.exists(file));
    assertEquals("/.trash/root", fs.getTrashRoots(false).iterator().next().getPath().toString());
  }
}
