#pragma once

#include "pmi/pmix/server/direct_modex.h"
#include "pmi/pmix/server/modex.h"

namespace ramify::pmi::pmix::server {

// Reads what this host's ranks have committed out of libpmix.
class CommitReader {
 public:
  CommitReader(const LocalWorld& world, DirectModex::RequestData request_data)
      : world_(world), request_data_(std::move(request_data)) {}

  void read(std::function<void(Modex::RankData)> done);

 private:
  const LocalWorld& world_;
  DirectModex::RequestData request_data_;
  RankSet uncommitted_;  // libpmix holds our question until they first commit.
};

}  // namespace ramify::pmi::pmix::server
