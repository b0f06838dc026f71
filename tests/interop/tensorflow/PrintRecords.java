import java.io.BufferedInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import org.tensorflow.proto.framework.AllocationRecord;

/** Prints the time and the bytes of each length-delimited AllocationRecord in a file. */
public class PrintRecords {
    public static void main(String[] arguments) throws IOException {
        try (InputStream input = new BufferedInputStream(new FileInputStream(arguments[0]))) {
            for (AllocationRecord record; (record = AllocationRecord.parseDelimitedFrom(input)) != null; ) {
                System.out.println(record.getAllocMicros() + " " + record.getAllocBytes());
            }
        }
    }
}
