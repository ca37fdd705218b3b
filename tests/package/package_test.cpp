#include "package/package.hpp"

#include "package/draft.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

class PackageTest : public ::testing::Test {
 protected:
  void write(const Graph& model) const {
    Draft draft(path);
    write_graph(model, draft.folder());
    draft.commit({}, Reporter::silent());
  }

  void add_build(const char* soc) const {
    Draft draft(path);
    write_file(draft.file(build_file(soc, kProgramFile)), "{}");
    draft.commit({}, Reporter::silent());
  }

  TempDir folder;
  fs::path path = folder / "package";
  Graph graph = tiny_quantized("phimoe");
};

TEST_F(PackageTest, GivesBackTheSameModel) {
  write(graph);
  const Graph read = Package(path).graph();
  EXPECT_EQ(format_document(read), format_document(graph));
  const Window window = Window::of_text(random_tokens(4, 1));
  EXPECT_EQ(evaluate_plainly(read, window).values, evaluate_plainly(graph, window).values);
}

TEST_F(PackageTest, BuildsStayExactlyAsLongAsTheirWeights) {
  write(graph);
  add_build("SM8650");
  add_build("SM8750");
  write_file(path / "notes.txt", "mine");
  write(graph);
  EXPECT_EQ(Package(path).socs().size(), 2);
  write(tiny_quantized("llama"));
  EXPECT_EQ(Package(path).socs().size(), 0);
  EXPECT_FALSE(fs::exists(path / "npu/SM8650"));
  EXPECT_EQ(read_file(path / "notes.txt"), "mine");
}

TEST_F(PackageTest, ADraftThatIsNotCommittedChangesNothing) {
  write_graph(graph, Draft(path).folder());
  EXPECT_FALSE(fs::exists(path));
  write(graph);
  {
    const Draft draft(path);
    write_graph(tiny_quantized("llama"), draft.folder());
    EXPECT_THAT(error_of([&] { write(graph); }), HasSubstr("another hexlm is writing"));
  }
  Package(path).check_hashes({}, Reporter::silent());
  EXPECT_EQ(Package(path).graph().family, "phimoe");
}

TEST(Documents, RefuseANewerVersionAndPathsThatLeaveThePackage) {
  std::string text = format_document(Manifest{.files = {{"npu/../../x", {}}}});
  EXPECT_THAT(error_of([&] { parse_manifest(text, "m"); }), HasSubstr("no path inside the package"));
  text.replace(text.find("\"format_version\": 1"), 19, "\"format_version\": 2");
  EXPECT_THAT(error_of([&] { parse_manifest(text, "m"); }), HasSubstr("format version 2"));
}

TEST(Documents, RefuseAProgramThatLeavesItsBuffers) {
  const Graph graph = tiny_quantized("llama");
  NpuBuild build{.program = lowered_with(graph, {.context = 16}).program};
  EXPECT_EQ(format_document(parse_build(format_document(build), "p", graph)), format_document(build));
  build.program.buffers[std::get<WriteEmbeddings>(build.program.schedules[0].steps[0]).to].rows = 1;
  EXPECT_THAT(error_of([&] { parse_build(format_document(build), "p", graph); }), HasSubstr("\"embed\" does not fit"));
}

}  // namespace
}  // namespace hexlm::test
