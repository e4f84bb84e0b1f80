import io.netty.channel.EventLoopGroup;
import io.netty.channel.nio.NioEventLoopGroup;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * The `drive` of sections.ts, for Redisson. Arguments: Redis's URL, and the number of clients. For
 * each workload on standard input it prints a JSON array of sections.
 */
public class RedissonPeer {
  record Workload(
      String kind, int clients, String prefix, int names, int workMs, int rampMs, int durationMs) {}

  record Section(String name, double askedMs, double enteredMs, double leftMs, double releasedMs) {
    @Override
    public String toString() {
      return "{\"name\":\"%s\",\"askedMs\":%s,\"enteredMs\":%s,\"leftMs\":%s,\"releasedMs\":%s}"
          .formatted(name, askedMs, enteredMs, leftMs, releasedMs);
    }
  }

  public static void main(String[] args) {
    try {
      serve(connect(args[0], Integer.parseInt(args[1])));
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  /** The clients share threads, or fifty would start thousands. Each has its own connections. */
  @SuppressWarnings("deprecation")
  private static List<RedissonClient> connect(String url, int count) {
    EventLoopGroup network = new NioEventLoopGroup(Runtime.getRuntime().availableProcessors());
    ExecutorService listeners = Executors.newCachedThreadPool();
    List<RedissonClient> clients = new ArrayList<>();
    while (clients.size() < count) {
      Config config = new Config().setEventLoopGroup(network).setExecutor(listeners);
      config.useSingleServer().setAddress(url).setTimeout(30_000).setConnectionMinimumIdleSize(2);
      clients.add(Redisson.create(config));
    }
    return clients;
  }

  private static void serve(List<RedissonClient> clients) throws Exception {
    ExecutorService threads = Executors.newFixedThreadPool(clients.size());
    System.out.println("ready");
    for (Scanner in = new Scanner(System.in); in.hasNext(); ) {
      Workload workload =
          new Workload(
              in.next(), in.nextInt(), in.next(), in.nextInt(), in.nextInt(), in.nextInt(),
              in.nextInt());
      long start = System.nanoTime();
      List<Callable<List<Section>>> tasks = new ArrayList<>();
      for (int next = 0; next < workload.clients; next++) {
        int index = next;
        tasks.add(() -> repeat(clients.get(index), index, workload, start));
      }
      List<Section> sections = new ArrayList<>();
      for (Future<List<Section>> done : threads.invokeAll(tasks)) sections.addAll(done.get());
      System.out.println(sections);
    }
  }

  private static List<Section> repeat(
      RedissonClient client, int index, Workload workload, long start) throws InterruptedException {
    String name = workload.prefix + index % workload.names;
    RLock lock = workload.kind.equals("fair") ? client.getFairLock(name) : client.getLock(name);
    List<Section> sections = new ArrayList<>();
    Thread.sleep((long) workload.rampMs * index / workload.clients);
    do {
      double askedMs = msSince(start);
      lock.lock();
      double enteredMs = msSince(start);
      if (workload.workMs > 0) Thread.sleep(workload.workMs);
      double leftMs = msSince(start);
      lock.unlock();
      sections.add(new Section(name, askedMs, enteredMs, leftMs, msSince(start)));
    } while (msSince(start) < workload.durationMs);
    return sections;
  }

  private static double msSince(long start) {
    return (System.nanoTime() - start) / 1e6;
  }
}
