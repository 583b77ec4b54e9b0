#include "pmi/pmix/server/commit_reader.h"

#include <pmix_common.h>

namespace ramify::pmi::pmix::server {

// libpmix answers in order, and a question about the whole job at once. So a rank that has not been
// answered for by then has nothing.
void CommitReader::read(std::function<void(Modex::RankData)> done) {
  const auto found = std::make_shared<Modex::RankData>(world_.local_ranks.size());
  const auto unanswered = std::make_shared<RankSet>();
  for (const Rank rank : world_.local_ranks) {
    if (uncommitted_.contains(rank)) continue;
    unanswered->insert(rank);
    request_data_(rank, [=, this](int status, const Bytes& data) {
      unanswered->erase(rank);
      uncommitted_.erase(rank);
      if (status == PMIX_SUCCESS) (*found)[world_.local_rank_of(rank)] = data.view();
    });
  }
  request_data_(Rank{PMIX_RANK_WILDCARD}, [=, this](int, const Bytes&) {
    uncommitted_ |= *unanswered;
    done(*found);
  });
}

}  // namespace ramify::pmi::pmix::server
