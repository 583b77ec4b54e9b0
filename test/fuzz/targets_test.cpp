// Runs each fuzz target on a fixed set of random inputs. --gtest_random_seed chooses another set.

#include "test/fuzz/targets.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace ramify::fuzz {
namespace {

TEST(FuzzTargets, HoldOnRandomInputs) {
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  for (int round = 0; round < 100; ++round) {
    std::string input(random() % 1024, '\0');
    for (char& byte : input) byte = static_cast<char>(random());
    for (const auto& [name, target] : targets)
      EXPECT_NO_THROW(target(input)) << name << ", in round " << round;
  }
}

}  // namespace
}  // namespace ramify::fuzz
