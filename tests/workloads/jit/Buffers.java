import java.nio.ByteBuffer;

/** Allocates from the C heap in compiled methods. It waits as case.h does. */
public class Buffers {
    static int makeBuffer(int size) {
        return ByteBuffer.allocateDirect(size).capacity();
    }

    static int serve(int size, int count) {
        int bytes = 0;
        for (int i = 0; i < count; i++) bytes += makeBuffer(size);
        return bytes;
    }

    public static void main(String[] arguments) throws Exception {
        for (int i = 0; i < 1000; i++) serve(1, 10);
        System.out.println("ready");
        System.in.read();
        serve(20008, 100);
        System.out.println("done");
        System.in.read();
    }
}
