#include "launcher/eventlog/reader.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/host_list.h"
#include "base/text.h"

namespace ramify::eventlog {
namespace {

using Json = nlohmann::json;

constexpr std::size_t max_line_length = std::size_t{64} * 1024 * 1024;
constexpr int max_nesting = 64;
constexpr Seconds max_time{1e9};
constexpr std::string_view advice = "Give a file as 'ramify run --events' wrote it";

// This is checked before parsing, since the parser needs hundreds of bytes for each open bracket.
bool nests_too_deep(std::string_view line) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < line.size() && depth <= max_nesting; ++i) {
    const char c = line[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
  }
  return depth > max_nesting;
}

// The bytes in the first character if a terminal would obey it or XML forbids it, or else 0.
std::size_t unprintable_size(std::string_view text) {
  if (text < " " || text.starts_with('\x7f')) return 1;
  if (text >= "\u0080" && text < "\u00a0") return 2;
  return text.starts_with("\xef\xbf\xbe") || text.starts_with("\xef\xbf\xbf") ? 3 : 0;
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::size_t dropped = unprintable_size(text);
    clean += dropped ? ' ' : text.front();
    text.remove_prefix(std::max<std::size_t>(dropped, 1));
  }
  return clean;
}

}  // namespace

// The fields of one line. One that is missing or of the wrong type reads as empty, and the first
// such is kept for `status`.
class Reader::Event {
 public:
  explicit Event(const Json& object) : object_(object) {}

  bool has(const char* name) const { return object_.contains(name) && !object_[name].is_null(); }

  std::string text(const char* name) {
    const Json* value = find(name, "a string", &Json::is_string);
    return value ? printable(value->get_ref<const std::string&>()) : "";
  }

  std::vector<std::string> texts(const char* name) {
    const Json* list = find(name, "a list of strings", [](const Json& value) {
      return value.is_array() && std::ranges::all_of(value, &Json::is_string);
    });
    if (!list) return {};
    std::vector<std::string> found;
    for (const Json& value : *list) found.push_back(printable(value.get_ref<const std::string&>()));
    return found;
  }

  std::uint32_t count(const char* name) {
    const Json* found = find(name, "a whole number from 0 to 4294967295", [](const Json& value) {
      return value.is_number_unsigned() &&
             value.get<std::uint64_t>() <= std::numeric_limits<std::uint32_t>::max();
    });
    return found ? found->get<std::uint32_t>() : 0;
  }

  Seconds seconds(const char* name) {
    const Json* found = find(name, "a number of seconds from 0 to 1e9", [](const Json& value) {
      return value.is_number() && value >= 0.0 && value <= max_time.count();
    });
    return Seconds(found ? std::abs(found->get<double>()) : 0);  // JSON has a -0.0.
  }

  const Status& status() const { return status_; }

 private:
  const Json* find(const char* name, std::string_view kind,
                   const std::function<bool(const Json&)>& fits) {
    if (!status_) return nullptr;
    const auto value = object_.find(name);
    if (value == object_.end()) {
      status_ = fail("the field '{}' is missing. {}", name, advice);
    } else if (!fits(*value)) {
      status_ = fail("the field '{}' is not {}. {}", name, kind, advice);
    }
    return status_ ? &*value : nullptr;
  }

  const Json& object_;
  Status status_;
};

Status Reader::feed(std::string_view bytes) {
  for (;;) {
    const std::size_t end = bytes.find('\n');
    line_ += bytes.substr(0, end);
    if (line_.size() > max_line_length) return refuse("the line is longer than 64 MiB");
    if (end == npos) return {};
    if (Status read = read_line(true); !read) return read;
    bytes.remove_prefix(end + 1);
    line_.clear();
    ++line_number_;
  }
}

Result<ParsedEvents> Reader::finish() && {
  if (const Status read = read_line(false); !read) return fail(read.error());
  if (!started_) return fail("{}: no step starts in this file. {}", name_, advice);
  // A failure is written last, with the time at which it happened.
  std::ranges::stable_sort(events_.markers, {}, &Marker::time);
  return std::move(events_);
}

Status Reader::read_line(bool terminated) {
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  std::string_view line = line_;
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  if (trim(line).empty()) return {};
  if (nests_too_deep(line)) return refuse("the line is nested over 64 deep");

  const Json object = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (object.is_discarded() && !terminated && started_) {
    events_.cut_line = line_number_;
    return {};
  }
  if (!object.is_object()) return refuse("the line is not a JSON object");
  Event event(object);
  const Status read = read_event(event);
  return read ? read : fail("{}:{}: {}", name_, line_number_, read.error().message);
}

Status Reader::read_event(Event& event) {
  if (const std::uint32_t version = event.count("version"); version > events_version) {
    return fail("these events have version {}, and this Ramify reads version {}. Use a newer one",
                version, events_version);
  }
  const std::string name = event.text("event");
  const Seconds time = event.seconds("elapsed");
  events_.end = std::max(events_.end, time);

  if (name == "step_started") return read_start(event);
  if (name == "attempt_started") {
    events_.attempts.push_back({time, event.text("hosts"), event.count("ranks")});
  } else if (name == "host_linked") {
    read_stage(event, "linked", time);
  } else if (name == "host_reached") {
    read_stage(event, event.text("stage"), time);
  } else if (name == "signal_received") {
    events_.markers.push_back({time, "the launcher received " + event.text("signal")});
  } else if (name == "signal_sent") {
    events_.markers.push_back({time, "the ranks were sent " + event.text("signal")});
  } else if (name == "notice" || name == "failure") {
    const auto optional = [&](const char* field) {
      return event.has(field) ? event.text(field) : "";
    };
    events_.markers.push_back(
        {time, event.text("message"),
         name == "failure" ? Marker::Kind::failure : Marker::Kind::notice, optional("cause"),
         optional("signal"), optional("detail"),
         event.has("rank") ? std::optional(event.count("rank")) : std::nullopt,
         event.has("errno") ? event.count("errno") : 0});
    if (name == "failure" && !events_.attempts.empty())
      events_.attempts.back().cause = optional("cause");
  } else if (name == "step_ended") {
    events_.status = event.count("status");
  }
  return event.status();
}

Status Reader::read_start(Event& event) {
  if (started_) return fail("a second step starts here. Give each step a file of its own");
  started_ = true;
  events_.job = event.text("job");
  events_.step = event.text("step");
  events_.ranks = event.count("ranks");
  events_.programs = event.texts("programs");
  // A host's name may not be valid in a host list. Hosts are then added as their events come.
  if (const auto names = expand_hosts(event.text("hosts"))) {
    for (const std::string& name : *names) host(name);
  }
  return event.status();
}

void Reader::read_stage(Event& event, std::string_view stage, Seconds time) {
  const auto* known = std::ranges::find(host_stage_names, stage);
  if (known == host_stage_names.end() || events_.attempts.size() > 1) return;
  auto& reached = host(event.text("host")).times.at(known - host_stage_names.begin());
  if (!reached) reached = time;
}

HostEvents& Reader::host(const std::string& name) {
  const auto [known, is_new] = host_index_.try_emplace(name, events_.hosts.size());
  if (is_new) events_.hosts.push_back({name});
  return events_.hosts[known->second];
}

tl::unexpected<Error> Reader::refuse(std::string_view why) const {
  return fail("{}:{}: {}. {}", name_, line_number_, why, advice);
}

}  // namespace ramify::eventlog
