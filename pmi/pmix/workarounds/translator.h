#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pmi/pmix/workarounds/collective_tracker.h"
#include "pmi/pmix/workarounds/node_resolver.h"
#include "pmi/pmix/workarounds/protocol.h"

namespace ramify::pmi::pmix::workarounds {

// Stands between one client and libpmix's server, and does no I/O. It notes which collectives the
// client enters, answers its questions about other nodes, and rewrites the messages that the two
// releases spell differently. What it cannot read, it passes on unchanged.
class Translator {
 public:
  using Tag = MessageTag;
  using Groups = std::map<std::string, std::string, std::less<>>;  // The packed members, by name.
  struct Shared {
    Release server;
    CollectiveTracker& tracker;
    NodeResolver& nodes;
  };
  struct Message {
    enum class To { server, client } to;
    std::string body;
  };

  // Requires a client whose format is known.
  Translator(Handshake client, const Shared& shared)
      : client_(std::move(client)), integers_(client_.integers.value()), shared_(shared) {}
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;
  ~Translator();

  // Whether on_request must see the request that begins so. The others need not be held whole.
  bool wants_request(std::string_view prefix) const;
  bool wants_reply(Tag tag) const { return open_.contains(tag); }

  Message on_request(Tag tag, std::string_view body);
  Message on_reply(Tag tag, std::string_view body);

 private:
  struct OpenRequest {
    Command command;
    std::string group;
    std::optional<CollectiveTracker::EntryId> entry;
    std::string retry;  // For a get.
  };

  std::string on_collective(Tag tag, std::string_view body);
  Message on_get(Tag tag, std::string_view body);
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
