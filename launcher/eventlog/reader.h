#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "launcher/eventlog/parsed_events.h"

namespace ramify::eventlog {

// Reads the JSON lines of docs/events.md, given in pieces of any size.
class Reader {
 public:
  // `name` stands for the file in errors.
  explicit Reader(std::string name) : name_(std::move(name)) {}

  Status feed(std::string_view bytes);
  Result<ParsedEvents> finish() &&;

 private:
  class Event;

  Status read_line(bool terminated);
  Status read_event(Event& event);
  Status read_start(Event& event);
  void read_stage(Event& event, std::string_view stage, Seconds time);
  HostEvents& host(const std::string& name);
  tl::unexpected<Error> refuse(std::string_view why) const;

  std::string name_;
  std::string line_;
  std::size_t line_number_ = 1;
  bool started_ = false;
  ParsedEvents events_;
  std::unordered_map<std::string, std::size_t> host_index_;
};

}  // namespace ramify::eventlog
