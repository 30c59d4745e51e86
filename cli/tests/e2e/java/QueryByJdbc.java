import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Prints what PostgreSQL's JDBC driver makes of the lake: QueryByJdbc URL USER PASSWORD. */
public class QueryByJdbc {
  public static void main(String[] arguments) throws SQLException {
    try (Connection connection = DriverManager.getConnection(arguments[0], arguments[1], arguments[2])) {
      DatabaseMetaData lake = connection.getMetaData();
      print(lake.getSchemas(null, "public"), "TABLE_SCHEM");
      print(lake.getTables(null, "public", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE");
      print(lake.getColumns(null, "public", "orders", "%"), "COLUMN_NAME", "TYPE_NAME");
      print(lake.getPrimaryKeys(null, "public", "orders"), "COLUMN_NAME");
      print(lake.getImportedKeys(null, "public", "orders"), "FKCOLUMN_NAME");
      print(lake.getIndexInfo(null, "public", "orders", false, false), "INDEX_NAME");

      // The driver fetches a row at a time, and from the sixth run on it asks for binary values.
      connection.setAutoCommit(false);
      connection.setReadOnly(true);
      PreparedStatement query = connection.prepareStatement(
          "SELECT id, day, total::numeric(6, 2) AS total FROM orders WHERE city = ? AND day >= ? AND total > ? ORDER BY id");
      query.setFetchSize(1);
      Set<String> results = new HashSet<>();
      for (int run = 0; run < 7; run++) {
        query.setString(1, "Oslo");
        query.setDate(2, java.sql.Date.valueOf("2031-05-17"));
        query.setBigDecimal(3, new BigDecimal("1.25"));
        results.add(text(query.executeQuery(), "id", "day", "total"));
      }
      System.out.println(String.join(" but also ", results));
      connection.commit();
    }
  }

  static void print(ResultSet rows, String... columns) throws SQLException {
    System.out.println(text(rows, columns));
  }

  static String text(ResultSet rows, String... columns) throws SQLException {
    List<Object> values = new ArrayList<>();
    while (rows.next()) {
      for (String column : columns) values.add(rows.getObject(column));
    }
    return values.toString();
  }
}
