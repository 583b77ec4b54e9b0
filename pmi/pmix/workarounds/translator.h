#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "pmi/pmix/workarounds/collective_tracker.h"
#include "pmi/pmix/workarounds/node_resolver.h"
#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// Inspects and rewrites the messages between one client and libpmix's server, without I/O. What it
// cannot parse, it passes on unchanged.
//
//   Releases                        What it does, and why
//   All                             Feeds the CollectiveTracker, and asks the NodeResolver.
//   All                             Answers MPICH's gets of Hydra's keys, which would wait 2 s.
//   All, if the step survives       Hides that a fence on one host has lost a member, as on
//   several. Clients from 4                  Answers gets from stored data, which libpmix would
//   copy. Servers 5 and 6                 Expands a group's name to its members, or a fence would
//   hang. Across 4.2.4 or 6.0             Converts group operations, whose format changed there.
//   Clients from 5, servers of 4    Turns a cache refresh, which the server lacks, into a get.
//   Clients of 3                    Repeats a get whose reply came in the server's own encoding.
class Translator {
 public:
  using Tag = MessageTag;
  using Groups = std::map<std::string, std::string, std::less<>>;  // The packed members, by name.
  struct Shared {
    Release server;
    CollectiveTracker& tracker;
    NodeResolver& nodes;
    // All that a rank of the client's world has put, as libpmix packed it, if that has the key.
    std::function<std::optional<Bytes>(Rank, std::string_view key)> find_stored;
    bool survives = false;
  };
  struct Message {
    enum class To { server, client } to;
    std::string body;
  };

  // The client's encoding must be known.
  Translator(Handshake client, Shared shared)
      : client_(std::move(client)),
        integers_(client_.integers.value()),
        shared_(std::move(shared)) {}
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;
  ~Translator();

  // Whether on_request needs the request that begins with `prefix`. Others need not be buffered.
  bool wants_request(std::string_view prefix) const;
  bool wants_reply(Tag tag) const { return open_.contains(tag); }

  Message on_request(Tag tag, std::string_view body);
  Message on_reply(Tag tag, std::string_view body);

 private:
  struct OpenRequest {
    Command command;
    std::string group;
    std::optional<CollectiveTracker::EntryId> entry;
    std::string retry;  // The request to send if a get's reply is unreadable.
  };

  std::string on_collective(Tag tag, std::string_view body);
  Message on_get(Tag tag, std::string_view body);
  std::optional<std::string> get_stored(Reader request) const;
  Message on_get_reply(Tag tag, const OpenRequest& request, std::string_view body);
  std::optional<std::string> get_all_of_rank(std::string_view request) const;
  std::string refresh_by_get(Tag tag, std::string_view body);
  std::string refreshed_values(Reader reply) const;
  std::string name_client_in_group_info(std::string_view directives) const;
  std::string translate_construction(Reader reply, const std::string& group) const;

  const Handshake client_;
  const IntegerFormat integers_;
  const Shared shared_;
  std::map<Tag, OpenRequest> open_;
  Groups groups_;
};

}  // namespace ramify::pmi::pmix::workarounds
