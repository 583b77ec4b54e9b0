#include "pmi/store/chunk.h"
#include "pmi/store/store.h"
#include "test/fuzz/targets.h"
#include "test/pmi/fake_collective.h"
#include "tree/allgather.h"

namespace ramify::fuzz {
namespace {

void unpack(std::string_view input) {
  std::string buffer;
  const auto content = pmi::store::unpack_chunk(input, buffer);
  require(!content || content->size() <= pmi::store::chunk_capacity, "a chunk is within the limit");
}

// Damages a valid patch. zstd is not instrumented, so the fuzzer could not find one by itself.
void damage_patch(std::string_view input) {
  const std::string_view before = take_piece(input);
  const std::string_view after = take_piece(input);
  std::string patch = pmi::store::make_patch(before, after);
  require(pmi::store::apply_patch(before, patch) == after, "a patch gives the later text");
  patch.replace(take_byte(input) % patch.size(), input.size(), input);
  static_cast<void>(pmi::store::apply_patch(before, patch));
}

// Keeps using the store after a failed fence, as a rank may.
void fill_store(std::string_view input) {
  pmi::FakeCollective tree;
  pmi::store::Store store(tree, {"fuzz", HostSet({0, 2})}, HostId{0});
  std::vector<Contribution> others;
  while (!input.empty()) {
    const std::uint8_t action = take_byte(input);
    const std::string_view piece = take_piece(input);
    const std::string_view key = piece.substr(0, 1);
    switch (action % 4) {
      case 0: others.push_back({HostId{1}, Bytes(std::string(piece))}); break;
      case 1: store.get(key); break;
      case 2:
        store.put(key, piece);
        require(store.get(key) == piece, "a put is seen on its own host");
        break;
      default:
        if (tree.waiting) {
          tree.release(std::exchange(others, {}));
        } else {
          store.fence([](const Status&) {});
        }
    }
  }
}

// Feeds messages to a host that has a parent and one child, and is waiting in a fence.
void relay(std::string_view input) {
  tree::RoutingTable node(HostId{1});
  const tree::Neighbour child = node.add_child({2, 4});
  tree::Allgather allgather(node);
  allgather.open();
  pmi::store::Store store(allgather, {"fuzz", HostSet({0, 4})}, HostId{1});
  store.put("key", "value");
  store.fence([](const Status&) {});
  for (Status status; status && !input.empty();) {
    const std::uint8_t action = take_byte(input);
    const tree::Sender from{action & 1U ? child : tree::Neighbour::parent};
    const Bytes message{std::string(take_piece(input))};
    status = action & 2U ? allgather.receive_notice(from, message)
                         : allgather.receive_chunk(from, {message});
  }
}

}  // namespace

CorpusAction chunks(std::string_view input) {
  switch (take_byte(input) % 4) {
    case 0: unpack(input); break;
    case 1: damage_patch(input); break;
    case 2: fill_store(input); break;
    default: relay(input);
  }
  return CorpusAction::keep;
}

}  // namespace ramify::fuzz
