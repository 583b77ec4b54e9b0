#include "base/size.h"

#include "test/support.h"

namespace ramify {
namespace {

TEST(Size, ReadsAndSpellsAsSlurmDoes) {
  // Recorded from Slurm 22.05.
  const std::vector<std::tuple<const char*, std::uint64_t, const char*>> spellings{
      {"100", 100, "100M"}, {"100M", 100, "100M"}, {"100m", 100, "100M"}, {"1G", 1024, "1G"},
      {"1g", 1024, "1G"},   {"2GB", 2048, "2G"},   {"2gb", 2048, "2G"},   {"512MB", 512, "512M"},
      {"1024K", 1, "1M"},   {"1500k", 2, "2M"},    {"1K", 1, "1M"},       {"1T", 1048576, "1T"},
      {"0", 0, "0"}};
  for (const auto& [text, mebibytes, shown] : spellings) {
    EXPECT_EQ(parse_size(text), mebibytes * mebibyte) << text;
    EXPECT_EQ(format_size_option(mebibytes * mebibyte), shown);
  }
}

TEST(Size, TakesFractionsAndWholeUnits) {
  EXPECT_EQ(parse_size("1.5G").map(format_size_option), "1536M");
  EXPECT_EQ(parse_size("2 GiB").map(format_size_option), "2G");
}

TEST(Size, RefusesWhatIsNotASize) {
  for (const char* text : {"", "G", "-1", "1X", "1Gx", "1..5G", "1e3", "nan"}) {
    EXPECT_THAT(error_of(parse_size(text)), HasSubstr("is not a size")) << text;
  }
  EXPECT_THAT(error_of(parse_size("99999999999P")), HasSubstr("too large"));
}

TEST(Size, IsShownInTheLargestUnitThatFits) {
  EXPECT_EQ(format_size(100 * mebibyte), "100 MiB");
  EXPECT_EQ(format_size(1536 * mebibyte), "1.5 GiB");
  EXPECT_EQ(format_size(12'900'000), "12.3 MiB");
}

}  // namespace
}  // namespace ramify
