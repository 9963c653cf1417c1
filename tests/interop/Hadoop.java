import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.SequenceFile.Reader;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.streaming.StreamJob;
import org.apache.hadoop.util.ReflectionUtils;
import org.apache.hadoop.util.ToolRunner;

/**
 * Serves the tests from one JVM, since starting Hadoop takes seconds. A request and its reply are
 * each a line of hex-encoded fields.
 */
public class Hadoop {
  static final HexFormat HEX = HexFormat.of();

  public static void main(String[] unused) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] fields =
          Arrays.stream(line.split(" ", -1))
              .map(field -> new String(HEX.parseHex(field), StandardCharsets.UTF_8))
              .toArray(String[]::new);
      String[] arguments = Arrays.copyOfRange(fields, 1, fields.length);
      replies.println(
          switch (fields[0]) {
            case "streaming" ->
                toHex("" + ToolRunner.run(createConfiguration(), new StreamJob(), arguments));
            case "write" -> writeSequenceFile(arguments);
            default -> readSequenceFile(arguments[0]);
          });
    }
    System.exit(0);
  }

  static String toHex(String text) {
    return HEX.formatHex(text.getBytes(StandardCharsets.UTF_8));
  }

  static Configuration createConfiguration() {
    Configuration conf = new Configuration();
    conf.set("fs.defaultFS", "file:///");
    conf.set("mapreduce.framework.name", "local");
    return conf;
  }

  /** Fields: path, key class, value class, compression type, codec, alternating keys and values. */
  static String writeSequenceFile(String[] fields) throws Exception {
    Configuration conf = createConfiguration();
    Class<?> codec = Class.forName("org.apache.hadoop.io.compress." + fields[4]);
    try (Writer out =
        SequenceFile.createWriter(
            conf,
            Writer.file(new Path(fields[0])),
            Writer.keyClass(Class.forName("org.apache.hadoop.io." + fields[1])),
            Writer.valueClass(Class.forName("org.apache.hadoop.io." + fields[2])),
            Writer.metadata(createMetadata()),
            Writer.compression(
                SequenceFile.CompressionType.valueOf(fields[3]),
                (CompressionCodec) ReflectionUtils.newInstance(codec, conf)))) {
      for (int index = 5; index < fields.length; index += 2) {
        out.append(
            parseWritable(fields[1], fields[index]), parseWritable(fields[2], fields[index + 1]));
        if (index % 1400 == 1005) out.sync();
      }
    }
    return "";
  }

  static SequenceFile.Metadata createMetadata() {
    SequenceFile.Metadata metadata = new SequenceFile.Metadata();
    metadata.set(new Text("note"), new Text("long ".repeat(100)));
    return metadata;
  }

  /** The inverse of toString(). */
  static Writable parseWritable(String type, String text) {
    return switch (type) {
      case "NullWritable" -> NullWritable.get();
      case "BooleanWritable" -> new BooleanWritable(Boolean.parseBoolean(text));
      case "ByteWritable" -> new ByteWritable(Byte.parseByte(text));
      case "ShortWritable" -> new ShortWritable(Short.parseShort(text));
      case "IntWritable" -> new IntWritable(Integer.parseInt(text));
      case "LongWritable" -> new LongWritable(Long.parseLong(text));
      case "VIntWritable" -> new VIntWritable(Integer.parseInt(text));
      case "VLongWritable" -> new VLongWritable(Long.parseLong(text));
      case "FloatWritable" -> new FloatWritable(Float.parseFloat(text));
      case "DoubleWritable" -> new DoubleWritable(Double.parseDouble(text));
      case "BytesWritable" -> new BytesWritable(HexFormat.ofDelimiter(" ").parseHex(text));
      default -> new Text(text);
    };
  }

  /** Returns the key class, value class and compression type, then alternating keys and values. */
  static String readSequenceFile(String path) throws Exception {
    Configuration conf = createConfiguration();
    try (Reader in = new Reader(conf, Reader.file(new Path(path)))) {
      StringBuilder reply = new StringBuilder(toHex(in.getKeyClass().getSimpleName()));
      reply.append(' ').append(toHex(in.getValueClass().getSimpleName()));
      reply.append(' ').append(toHex(in.getCompressionType().name()));
      Writable key = (Writable) ReflectionUtils.newInstance(in.getKeyClass(), conf);
      Writable value = (Writable) ReflectionUtils.newInstance(in.getValueClass(), conf);
      while (in.next(key, value)) {
        reply.append(' ').append(toHex(key.toString())).append(' ').append(toHex(value.toString()));
      }
      return reply.toString();
    }
  }
}
