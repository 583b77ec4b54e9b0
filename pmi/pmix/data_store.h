#pragma once

#include <string>
#include <string_view>

#include "pmi/pmix/release.h"

namespace ramify::pmi::pmix {

inline constexpr const char* data_store_variable = "PMIX_MCA_gds";

// The component of libpmix's gds framework in which a host's ranks find their data.
//
// It is hash unless the user names a store in shared memory. Since libpmix 5.0.3 those hold
// nothing that a fence collects. Those of 4.2 do, but fail on what ranks may rightly do, and no
// launcher can foresee that. docs/architecture.md lists the cases.
class DataStore {
 public:
  DataStore() = default;
  // Takes the first store that `setting`, a value of PMIX_MCA_gds, names and the server has.
  DataStore(std::string_view setting, Release server);

  // Whether a server of some release would use shared memory with this setting.
  static bool may_be_shared(std::string_view setting);

  const std::string& name() const { return name_; }
  bool is_shared() const { return name_ != "hash"; }
  // Whether it is ds12 or ds21. Their files must exist before a rank starts, and they need an entry
  // for every rank of the job.
  bool is_dstore() const { return name_.starts_with("ds"); }
  // What the server and its clients must load. libpmix keeps its own data in hash.
  std::string components() const { return is_shared() ? name_ + ",hash" : name_; }

 private:
  std::string name_ = "hash";
};

}  // namespace ramify::pmi::pmix
