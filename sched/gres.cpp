#include "base/size.h"
#include "base/text.h"
#include "sched/config.h"

namespace ramify::sched {

constexpr std::uint32_t max_gpus = 1024;

bool is_gpu_gres(std::string_view gres) {
  return lowercase(gres.substr(0, gres.find(':'))) == "gpu";
}

Result<Gres> parse_gres(std::string_view text) {
  const std::string lower = lowercase(text);
  auto fields = split(lower, ':');
  std::erase(fields, "no_consume");
  std::optional<std::uint64_t> amount = 1;
  if (fields.size() > 1 && !fields.back().empty() && digits.find(fields.back().front()) != npos) {
    amount = parse_number<std::uint64_t>(fields.back());
    if (const auto size = parse_size(fields.back()); !amount && size) amount = *size;
    fields.pop_back();
  }
  if (!amount || fields.empty() || fields.size() > 2 || fields.front().empty()) {
    return fail("{} is not such as dcu:4 or scratch:100G", quote(text));
  }
  return Gres{join(fields, ":"), *amount};
}

Result<Gpus> parse_gpus(std::string_view text) {
  auto fields = split(text, ':');
  if (lowercase(fields.front()) == "gpu") fields.erase(fields.begin());
  std::erase(fields, "no_consume");
  Gpus gpus{1};
  if (const auto count =
          fields.empty() ? std::nullopt : parse_number<std::uint32_t>(fields.back())) {
    gpus.count = *count;
    fields.pop_back();
  }
  if (!fields.empty()) gpus.type = lowercase(fields.front());
  if (fields.size() > 1 || gpus.count > max_gpus || gpus.type.starts_with('-') ||
      (fields.size() == 1 && gpus.type.empty())) {
    return fail("{} is not a number of GPUs up to {}, as in gpu:4 or gpu:a100:4", quote(text),
                max_gpus);
  }
  return gpus;
}

}  // namespace ramify::sched
