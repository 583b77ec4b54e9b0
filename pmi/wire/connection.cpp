#include "pmi/wire/connection.h"

namespace ramify::pmi::wire {

Status Connection::receive(std::string_view bytes) {
  buffer_ += bytes;
  std::string_view input = buffer_;
  while (!input.empty()) {
    const auto length = client_.version == Version::pmi1 ? v1::serve_next(client_, input)
                                                         : v2::serve_next(client_, input);
    if (!length) return fail(length.error());
    if (*length == 0) break;
    input.remove_prefix(*length);
  }
  buffer_.erase(0, buffer_.size() - input.size());
  return {};
}

void Reply::send_error(std::string reason) const {
  reason.resize(std::min(reason.size(), max_reason_size));
  const bool is_pmi1 = version_ == Version::pmi1;
  if (is_pmi1) std::ranges::replace_if(reason, [](char c) { return c == ' ' || c == '='; }, '_');
  send("-1", {{is_pmi1 ? "msg" : "errmsg", reason}});
}

void Reply::refuse(const Error& error) const {
  client_->events.report_refusal(client_->rank, version_ == Version::pmi1 ? "PMI-1" : "PMI-2",
                                 request_, error.message);
  send_error(error.message);
}

void Reply::send(std::string_view code, const Fields& fields) const {
  const auto has_newline = [](const Field& field) { return field.value.find('\n') != npos; };
  if (version_ == Version::pmi1 && code == "0" && std::ranges::any_of(fields, has_newline)) {
    refuse({"the value has a newline, which only PMI-2 can carry"});
    return;
  }
  Fields all{{"cmd", command_}, {"rc", code}};
  if (!thread_.empty()) all.insert(all.begin() + 1, {"thrid", thread_});
  all.insert(all.end(), fields.begin(), fields.end());
  client_->send(version_ == Version::pmi1 ? v1::encode(all) : v2::encode(all));
}

}  // namespace ramify::pmi::wire
