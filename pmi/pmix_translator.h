#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "pmi/pmix_arrivals.h"
#include "pmi/pmix_nodes.h"
#include "pmi/pmix_wire.h"

namespace ramify::pmi {

// Stands between one client and libpmix's server, and does no I/O. It notes which collectives the
// client enters, answers its questions about other nodes, and rewrites the messages that the two
// releases spell differently. What it cannot read, it passes on unchanged.
class PmixTranslator {
 public:
  using Tag = PmixTag;
  using Groups = std::map<std::string, std::string, std::less<>>;  // The packed members, by name.
  struct Shared {
    PmixRelease server;
    PmixArrivals& arrivals;
    PmixNodes& nodes;
  };
  struct Message {
    enum class To { server, client } to;
    std::string body;
  };

  // Requires a client whose format is known.
  PmixTranslator(PmixHandshake client, const Shared& shared)
      : client_(std::move(client)), integers_(client_.integers.value()), shared_(shared) {}
  PmixTranslator(const PmixTranslator&) = delete;
  PmixTranslator& operator=(const PmixTranslator&) = delete;
  ~PmixTranslator();

  // Whether on_request must see the request that begins so. The others need not be held whole.
  bool wants_request(std::string_view opening) const;
  bool wants_reply(Tag tag) const { return open_.contains(tag); }

  Message on_request(Tag tag, std::string_view body);
  Message on_reply(Tag tag, std::string_view body);

 private:
  struct OpenRequest {
    PmixCommand command;
    std::string group;
    std::optional<PmixArrivals::Ticket> arrival;
    std::string second_attempt;  // For a get.
  };

  std::string on_collective(Tag tag, std::string_view body);
  Message on_get(Tag tag, std::string_view body);
  Message on_get_reply(Tag tag, const OpenRequest& request, std::string_view body);
  std::optional<std::string> get_all_of_rank(std::string_view request) const;
  std::string refresh_by_get(Tag tag, std::string_view body);
  std::string refreshed_values(PmixReader reply) const;
  std::string name_client_in_group_info(std::string_view directives) const;
  std::string translate_construction(PmixReader reply, const std::string& group) const;

  const PmixHandshake client_;
  const PmixIntegers integers_;
  const Shared shared_;
  std::map<Tag, OpenRequest> open_;
  Groups groups_;
};

}  // namespace ramify::pmi
