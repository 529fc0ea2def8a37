import java.util.Map;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses what managed services refuse, with both of the errors that they answer with. */
public class ManagedPolicy implements CreateTopicPolicy {
  private static final long MESSAGE_LIMIT = 8 << 20;

  @Override
  public void validate(RequestMetadata request) {
    var topic = request.topic();
    var configs = request.configs();
    if (topic.equals("forbidden") || (configs.containsKey("segment.bytes") && !topic.startsWith("__"))) {
      throw new InvalidConfigurationException("this service does not allow those settings");
    }
    if (Long.parseLong(configs.getOrDefault("max.message.bytes", "0")) > MESSAGE_LIMIT) {
      throw new PolicyViolationException("max.message.bytes is at most " + MESSAGE_LIMIT);
    }
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
