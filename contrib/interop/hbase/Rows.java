import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/**
 * "write" makes a table, and prints the number of each row that HBase has acknowledged, until it is killed.
 * "check COUNT" prints how many of the first COUNT rows are right.
 */
public class Rows {
  static final TableName TABLE = TableName.valueOf("rows");
  static final byte[] FAMILY = {'f'};

  static byte[] value(int row) { return Bytes.toBytes(("value " + row).repeat(row % 100 + 1)); }

  /** Waits for HBase to start. */
  static Connection connect() throws Exception {
    for (; ; Thread.sleep(1000)) {
      try (var connection = ConnectionFactory.createConnection(HBaseConfiguration.create())) {
        connection.getAdmin().listTableNames();
        return ConnectionFactory.createConnection(HBaseConfiguration.create());
      } catch (java.io.IOException starting) {
        System.err.println(starting.getClass());
      }
    }
  }

  public static void main(String[] args) throws Exception {
    try (var connection = connect(); var table = connection.getTable(TABLE)) {
      if (args[0].equals("write")) {
        connection.getAdmin().createTable(TableDescriptorBuilder.newBuilder(TABLE).setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build());
        for (int row = 0; ; row++) {
          table.put(new Put(Bytes.toBytes(row)).addColumn(FAMILY, FAMILY, value(row)));
          System.out.println("acknowledged " + row);
          if (row == 50) {
            connection.getAdmin().flush(TABLE); // so that some rows are in a store file, and the rest only in the log
          }
        }
      }
      int right = 0;
      for (int row = 0; row < Integer.parseInt(args[1]); row++) {
        right += Bytes.equals(table.get(new Get(Bytes.toBytes(row))).getValue(FAMILY, FAMILY), value(row)) ? 1 : 0;
      }
      System.out.println(right);
    }
  }
}
