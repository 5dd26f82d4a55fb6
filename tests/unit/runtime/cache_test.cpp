// The disk cache, and what the host compiler remembers in it.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "runtime/cache/disk_cache.h"
#include "runtime/cache/stored.h"
#include "runtime/support/digest.h"
#include "runtime/support/host_compiler.h"
#include "tests/support/host.h"

namespace kiln::testing_host {
namespace {

namespace fs = std::filesystem;
using runtime::DiskCache;
using runtime::sha256;

std::string key(int number) { return sha256(std::to_string(number)); }
std::string payload(int number) { return std::string(3000, static_cast<char>(number)) + std::to_string(number); }

TEST(Digest, MatchesTheStandardsVectors) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq"),
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  EXPECT_EQ(sha256(std::string(1000000, 'a')), "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  EXPECT_NE(runtime::digest_of({"ab", "c"}), runtime::digest_of({"a", "bc"}));
}

TEST(Archive, ReadsOnlyWholeObjects) {
  runtime::Program program = {.arch = "sm_80", .lines = {{"a.cpp", 3}}, .cluster = 2};
  program.blocks =
      runtime::Expr::binary(runtime::Expr::Op::add, runtime::Expr::constant(1), runtime::Expr::constant(2));
  const std::string bytes = runtime::to_bytes(program);
  const runtime::Program again = runtime::from_bytes<runtime::Program>(bytes).value_or(runtime::Program{});
  EXPECT_EQ(std::tie(again.arch, again.lines, again.blocks, again.cluster),
            std::tie(program.arch, program.lines, program.blocks, program.cluster));
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(runtime::from_bytes<runtime::Program>(bytes.substr(0, size)));
}

TEST(DiskCache, ADamagedEntryIsAMiss) {
  const ScopedCache scope;
  const DiskCache cache = DiskCache::from_environment();
  cache.put(key(1), payload(1));
  const fs::path entry = scope.entries().at(0);
  const std::string whole = runtime::read_file(entry).value_or("");
  std::string flipped = whole;
  flipped[500] ^= 1;
  for (const std::string& damaged : {flipped, whole.substr(0, 1000), whole + "x", std::string()}) {
    std::ofstream(entry, std::ios::binary) << damaged;
    EXPECT_EQ(cache.get(key(1)), std::nullopt);
    cache.put(key(1), payload(1));
    EXPECT_EQ(cache.get(key(1)), payload(1));
  }
}

TEST(DiskCache, StaysWithinItsLimitAndKeepsWhatIsUsed) {
  const ScopedCache scope;
  const DiskCache cache(scope.folder.path(), 200000);
  cache.put(key(0), payload(0));
  const fs::path foreign = scope.entries().at(0).replace_filename("notes.txt");
  std::ofstream(foreign) << "not Kiln's";
  for (int number = 1; number < 400; ++number) {
    for (const fs::path& entry : scope.entries())
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::seconds(1));
    ASSERT_EQ(cache.get(key(0)), payload(0));
    cache.put(key(number), payload(number));
  }
  std::uintmax_t bytes = 0;
  for (const fs::path& entry : scope.entries()) bytes += fs::file_size(entry);
  EXPECT_THAT(bytes, AllOf(::testing::Gt(150000), ::testing::Le(200000)));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST(DiskCache, AFolderThatCannotBeWrittenHoldsNothing) {
  const runtime::TemporaryFolder folder;
  std::ofstream(folder.path() / "file") << "in the way";
  const DiskCache cache(folder.path() / "file/cache", 1 << 20);
  cache.put(key(1), payload(1));
  EXPECT_EQ(cache.get(key(1)), std::nullopt);
}

TEST(DiskCache, AFullDiskLeavesNoDraft) {
  const ScopedCache scope;
  const auto old_handler = std::signal(SIGXFSZ, SIG_IGN);
  rlimit old_limit = {};
  ::getrlimit(RLIMIT_FSIZE, &old_limit);
  const rlimit small = {1000, old_limit.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &small);
  DiskCache::from_environment().put(key(1), payload(1));
  ::setrlimit(RLIMIT_FSIZE, &old_limit);
  (void)std::signal(SIGXFSZ, old_handler);
  EXPECT_THAT(scope.entries(), ElementsAre());
}

TEST(DiskCache, ReadsItsSettings) {
  const ScopedVariable unset("KILN_CACHE_DIR", ""), xdg("XDG_CACHE_HOME", "/somewhere");
  EXPECT_EQ(DiskCache::from_environment().folder(), "/somewhere/kiln");
  const ScopedVariable limit("KILN_CACHE_MB", "1G");
  EXPECT_THAT(error_of(DiskCache::from_environment), HasSubstr("KILN_CACHE_MB is '1G'"));
}

// The limit is so small that the processes evict each other's entries all the time.
TEST(DiskCache, SixteenProcessesNeverReadAWrongEntry) {
  const ScopedCache scope;
  const DiskCache cache(scope.folder.path(), 120000);
  std::vector<pid_t> children;
  for (int child = 0; child < 16; ++child) {
    if (children.emplace_back(::fork()) != 0) continue;
    int hits = 0;
    for (int round = 0; round < 300 || child % 4 == 0; ++round) {
      const int number = (round * 7 + child) % 40;
      const std::optional<std::string> found = cache.get(key(number));
      if (found && *found != payload(number)) ::_exit(1);
      hits += found ? 1 : 0;
      if (!found || child % 4 == 0) cache.put(key(number), payload(number));
    }
    ::_exit(hits > 0 ? 0 : 2);
  }
  for (int child = 15; child >= 0; --child) {
    ASSERT_GT(children[child], 0);
    if (child % 4 == 0) ::kill(children[child], SIGKILL);
    int status = 0;
    ::waitpid(children[child], &status, 0);
    EXPECT_EQ(status, child % 4 == 0 ? SIGKILL : 0);
  }
}

// CXX names a script that counts its runs.
class HostCompiler : public ::testing::Test {
 protected:
  HostCompiler() {
    fs::create_directory(folder_);
    std::ofstream(folder_ / "counting c++")
        << "#!/bin/sh\ncase \"$*\" in *-shared*) printf x >> \"$0.runs\"; esac\nexec c++ \"$@\"\n";
    fs::permissions(folder_ / "counting c++", fs::perms::owner_all);
  }
  std::size_t runs() const { return runtime::read_file(folder_ / "counting c++.runs").value_or("").size(); }
  static int answer(const runtime::HostBuild& build) {
    return *static_cast<int*>(runtime::build_shared_object(build)->symbol("kiln_answer"));
  }

  ScopedCache cache_;
  runtime::TemporaryFolder root_;
  fs::path folder_ = root_.path() / "a b;$c #d";
  ScopedVariable compiler_{"CXX", (folder_ / "counting c++").string()};
};

TEST_F(HostCompiler, RemembersAFileAndItsHeaders) {
  std::ofstream(folder_ / "main.cpp") << "#include \"the value.h\"\nint kiln_answer = VALUE + EXTRA;\n";
  std::ofstream(folder_ / "the value.h") << "#define VALUE 1\n";
  runtime::HostBuild build = {.file = folder_ / "main.cpp", .flags = {"-DEXTRA=10"}, .link_kiln = false};
  EXPECT_EQ(answer(build), 11);
  EXPECT_EQ(answer(build), 11);
  EXPECT_EQ(runs(), 1);
  std::ofstream(folder_ / "the value.h") << "#define VALUE 2\n";
  EXPECT_EQ(answer(build), 12);
  build.flags = {"-DEXTRA=20"};
  EXPECT_EQ(answer(build), 22);
}

TEST_F(HostCompiler, SeesAHeaderThatNewlyShadowsAnother) {
  fs::create_directories(folder_ / "system");
  const ScopedVariable path("CPLUS_INCLUDE_PATH", (folder_ / "system").string());
  std::ofstream(folder_ / "main.cpp") << "#include \"value.h\"\nint kiln_answer = VALUE;\n";
  for (int value = 0; const char* header : {"system/value.h", "system/value.h", "value.h"}) {
    std::ofstream(folder_ / header) << "#define VALUE " << ++value << "\n";
    EXPECT_EQ(answer({.file = folder_ / "main.cpp", .link_kiln = false}), value);
  }
}

TEST_F(HostCompiler, EachLoadHasItsOwnVariables) {
  const runtime::HostBuild build = {.text = "int kiln_answer = 5;", .link_kiln = false};
  const auto held = runtime::build_shared_object(build);
  *static_cast<int*>(held->symbol("kiln_answer")) = 6;
  EXPECT_EQ(answer(build), 5);
  EXPECT_EQ(runs(), 1);
}

TEST_F(HostCompiler, SaysWhatFailed) {
  std::ofstream(folder_ / "bad.cpp") << "\nint kiln_answer = nonsense;\n";
  EXPECT_THAT(error_of([&] { answer({.file = folder_ / "bad.cpp"}); }),
              AllOf(HasSubstr("bad.cpp:2:"), HasSubstr("could not build")));
  EXPECT_THAT(error_of([&] { answer({.file = folder_ / "none.cpp"}); }), HasSubstr("none.cpp"));
  const ScopedVariable missing("CXX", "no-such-compiler");
  EXPECT_THAT(error_of([&] { answer({.text = "int answer;"}); }), HasSubstr("CXX is 'no-such-compiler'"));
}

}  // namespace
}  // namespace kiln::testing_host
