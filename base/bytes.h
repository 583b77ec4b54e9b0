#pragma once

// An immutable, shared byte buffer, and helpers to encode integers and protobuf messages.

#include <concepts>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace ramify {

// Copies and slices share one buffer, so a message can be queued on many links at no cost.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::string text)
      : owner_(std::make_shared<const std::string>(std::move(text))), view_(*owner_) {}

  Bytes slice(std::size_t offset, std::size_t size = std::string_view::npos) const {
    Bytes part = *this;
    part.view_ = view_.substr(offset, size);
    return part;
  }

  std::string_view view() const { return view_; }
  std::size_t size() const { return view_.size(); }
  bool empty() const { return view_.empty(); }

 private:
  std::shared_ptr<const std::string> owner_;
  std::string_view view_;
};

// Integers in raw headers are little-endian.
template <std::unsigned_integral T>
void append_integer(std::string& out, T value) {
  for (std::size_t i = 0; i < sizeof(T); ++i) out += static_cast<char>(value >> (8 * i));
}

// Removes an integer from the front of `in`, which must be long enough.
template <std::unsigned_integral T>
T take_integer(std::string_view& in) {
  T value = 0;
  for (std::size_t i = 0; i < sizeof(T); ++i) {
    value |= static_cast<T>(T{static_cast<unsigned char>(in[i])} << (8 * i));
  }
  in.remove_prefix(sizeof(T));
  return value;
}

template <class Message>
Bytes serialize(const Message& message) {
  return Bytes(message.SerializeAsString());
}

template <class Message>
[[nodiscard]] bool deserialize(std::string_view bytes, Message& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace ramify
