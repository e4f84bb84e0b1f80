import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Works a real RLock as standard input says. Arguments: Redis's port, and the lock's name. */
public class RedissonPeer {
  /** Longer than the test, so that nobody gets in by waiting it out. */
  private static final int LEASE_SECONDS = 600;

  private static final int WAIT_SECONDS = 60;

  public static void main(String[] args) throws Exception {
    Config config = new Config();
    config.useSingleServer().setAddress("redis://127.0.0.1:" + args[0]).setTimeout(30_000);
    RedissonClient redisson = Redisson.create(config);
    try {
      RLock lock = redisson.getLock(args[1]);
      RBucket<String> counter = redisson.getBucket("counter", StringCodec.INSTANCE);
      BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        System.out.println(obey(line, lock, counter));
      }
    } finally {
      redisson.shutdown();
    }
  }

  private static boolean obey(String command, RLock lock, RBucket<String> counter)
      throws InterruptedException {
    switch (command) {
      case "try":
        return lock.tryLock(0, LEASE_SECONDS, TimeUnit.SECONDS);
      case "lock":
        return lock.tryLock(WAIT_SECONDS, LEASE_SECONDS, TimeUnit.SECONDS);
      case "increment":
        int read = Integer.parseInt(counter.get());
        Thread.sleep(1);
        counter.set(Integer.toString(read + 1));
        return true;
      case "unlock":
        lock.unlock();
        return true;
      default:
        throw new IllegalArgumentException(command);
    }
  }
}
