#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>

#include "test/fuzz/targets.h"

// Arbitrary bytes are seldom a message that gets far. So the targets for messages build a valid
// one, and let their input change a few of its fields.
namespace ramify::fuzz {

template <class Choices>
auto take_one_of(std::string_view& input, const Choices& choices) {
  return *std::next(std::begin(choices), take_byte(input) % std::size(choices));
}

// Adds, replaces or removes one field at any depth of a protobuf encoding. It needs no schema, and
// so reaches new fields too.
std::string mutate_encoding(std::string_view encoding, std::string_view& input);

// Half of the messages stay as they are. One that no longer parses becomes empty.
template <class Message>
void mutate(Message& message, std::string_view& input) {
  const std::uint8_t choice = take_byte(input);
  if (choice % 2 == 0) return;
  std::string encoding =
      choice == UINT8_MAX ? std::string(take_piece(input)) : message.SerializeAsString();
  for (int count = 1 + choice / 64; count > 0; --count) encoding = mutate_encoding(encoding, input);
  if (!deserialize(encoding, message)) message.Clear();
}

}  // namespace ramify::fuzz
