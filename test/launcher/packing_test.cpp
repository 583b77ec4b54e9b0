#include "launcher/cache/packing.h"

#include <gmock/gmock.h>

#include "base/bytes.h"
#include "base/file.h"
#include "base/random.h"
#include "test/support.h"

namespace ramify::cache {
namespace {

class PackingTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(create_directories(source_ / "empty")); }
  void TearDown() override { remove_tree(top_); }

  Path top_ = std::filesystem::temp_directory_path() / ("packing-" + random_hex(8));
  Path source_ = top_ / "source";
  Path copy_ = top_ / "copy";
};

TEST_F(PackingTest, AFolderArrivesWholeInBlocksOfAnySize) {
  ASSERT_TRUE(replace_file(source_ / "data", noise(1000), S_IRWXU));
  ASSERT_TRUE(replace_file(source_ / "nothing", "", S_IRUSR));
  create_symlink("data", source_ / "link");
  const proto::FileList list = list_files(source_).value();
  for (const std::size_t size : {1, 3, 999, 100'000}) {
    Unpacker unpacker(copy_);
    for (Packer packer(source_, list); !packer.is_done();) {
      std::string block;
      ASSERT_TRUE(packer.read(block, size).and_then([&] { return unpacker.feed(block); }));
    }
    EXPECT_TRUE(unpacker.is_done());
    EXPECT_EQ(digest_of(copy_, list_files(copy_).value()).value(),
              digest_of(source_, list).value());
    remove_tree(copy_);
  }
}

TEST_F(PackingTest, AFileThatChangesMeanwhileIsAnError) {
  ASSERT_TRUE(replace_file(source_ / "data", "old", S_IRWXU));
  const proto::FileList list = list_files(source_).value();
  ASSERT_TRUE(replace_file(source_ / "data", "longer", S_IRWXU));
  EXPECT_THAT(error_of(digest_of(source_, list)), testing::HasSubstr("has changed meanwhile"));
}

TEST_F(PackingTest, NothingIsWrittenOutsideTheRoot) {
  create_symlink(top_, source_ / "link");
  for (const Path& name : {Path("../outside"), Path("link/outside"), top_ / "outside"}) {
    proto::FileList list = list_files(source_).value();
    File& file = *list.add_files();
    file.set_path(name);
    file.set_mode(S_IFREG);
    std::string stream;
    ASSERT_TRUE(Packer(source_, list).read(stream, 10'000));
    EXPECT_EQ(error_of(Unpacker(copy_).feed(stream)), "the list of files is malformed");
    EXPECT_FALSE(exists(top_ / "outside"));
  }
}

}  // namespace
}  // namespace ramify::cache
