#include "launcher/spec/usage.h"

namespace ramify::spec {

void add_usage(proto::Usage& total, const proto::Usage& part) {
  total.set_user_us(total.user_us() + part.user_us());
  total.set_system_us(total.system_us() + part.system_us());
  total.set_memory(total.memory() + part.memory());
  total.set_is_partial(total.is_partial() || part.is_partial());
  if (part.tasks() == 0) return;
  const bool is_first = total.tasks() == 0;
  total.set_tasks(total.tasks() + part.tasks());
  if (is_first || part.max_memory().amount() > total.max_memory().amount())
    *total.mutable_max_memory() = part.max_memory();
  if (is_first || part.min_memory().amount() < total.min_memory().amount())
    *total.mutable_min_memory() = part.min_memory();
  if (is_first || part.max_cpu_us().amount() > total.max_cpu_us().amount())
    *total.mutable_max_cpu_us() = part.max_cpu_us();
  if (is_first || part.min_cpu_us().amount() < total.min_cpu_us().amount())
    *total.mutable_min_cpu_us() = part.min_cpu_us();
}

}  // namespace ramify::spec
