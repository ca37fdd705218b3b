#include "package/package.hpp"

#include "package/fields.hpp"
#include "package/writer.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

class PackageTest : public ::testing::Test {
 protected:
  void write(const Graph& model) const {
    PackageWriter writer(path);
    write_graph(model, writer.folder());
    writer.commit({}, Reporter::silent());
  }

  void add_build(const char* soc) const {
    PackageWriter writer(path);
    write_file(writer.file(build_file(soc, kProgramFile)), "{}");
    writer.commit({}, Reporter::silent());
  }

  TempDir folder;
  fs::path path = folder / "package";
  Graph graph = tiny_quantized("phimoe");
};

TEST_F(PackageTest, GivesBackTheSameModel) {
  write(graph);
  const Graph read = Package(path).graph();
  EXPECT_EQ(format_document(read), format_document(graph));
  EXPECT_THAT(Package(path).manifest().needs, ::testing::IsSupersetOf({"experts", "tile16.v1"}));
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

TEST_F(PackageTest, AReleasedBuildStaysWhenTheSameWeightsComeInTodaysFormat) {
  const Package released(data_path("package-v1"));
  fs::copy(released.folder(), path, fs::copy_options::recursive);
  PackageWriter writer(path);
  write_graph(released.graph(), writer.folder());
  write_graph(released.vision().graph(), writer.folder(), Component::Vision);
  write_file(writer.file(component_file(Component::Vision, kImageSettingsFile)),
             format_document(released.image_settings()));
  writer.commit({}, Reporter::silent());
  EXPECT_NE(read_file(path / kGraphFile), read_file(released.folder() / kGraphFile));
  EXPECT_EQ(Package(path).socs(), released.socs());
}

TEST_F(PackageTest, AnOutputThatTheEngineCannotUseIsRefusedByName) {
  graph.outputs[0].name = "scores";
  write(graph);
  EXPECT_THAT([&] { Package(path).graph(); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("gives \"scores\"")));
}

TEST_F(PackageTest, AWriteThatIsNotCommittedChangesNothing) {
  write_graph(graph, PackageWriter(path).folder());
  EXPECT_FALSE(fs::exists(path));
  write(graph);
  {
    const PackageWriter writer(path);
    write_graph(tiny_quantized("llama"), writer.folder());
    EXPECT_THAT(error_of([&] { write(graph); }), HasSubstr("another hexlm is writing"));
  }
  Package(path).check_hashes({}, Reporter::silent());
  EXPECT_EQ(Package(path).graph().family, "phimoe");
}

TEST(Documents, RefuseANewerVersionAndPathsThatLeaveThePackage) {
  std::string text = format_document(Manifest{.files = {{"npu/../../x", {}}}});
  EXPECT_THAT(error_of([&] { parse_manifest(text, "m"); }), HasSubstr("no path inside the package"));
  text.replace(text.find("\"format_version\": 2"), 19, "\"format_version\": 3");
  EXPECT_THAT(error_of([&] { parse_manifest(text, "m"); }), HasSubstr("format version 3"));
}

TEST(Documents, RefuseByNameWhatALaterVersionMayAdd) {
  const Graph graph = tiny_quantized("llama");
  const auto with = [](std::string text, const std::string& own, const std::string& other) {
    return text.replace(text.find(own), own.size(), other);
  };
  const auto needs = [](const std::string& name) {
    return AllOf(HasSubstr("needs \"" + name + "\""), HasSubstr("update hexlm"));
  };
  const auto refusal = [&](const std::string& own, const std::string& other) {
    return error_of([&] { parse_graph(with(format_document(graph), own, other), "g"); });
  };
  EXPECT_THAT(refusal("\"gated\"", "\"state_space\""), needs("state_space"));
  EXPECT_THAT(refusal("\"kv_heads\"", "\"soft_cap\":30,\"kv_heads\""), needs("soft_cap"));
  EXPECT_THAT(refusal("\"lpbq16\"", "\"int3\""), needs("int3"));
  EXPECT_THAT(refusal("tile16.v1", "tile32.v1"), needs("tile32.v1"));
  const std::string build = format_document(NpuBuild{.program = lowered_with(graph, {.context = 16}).program});
  EXPECT_THAT(error_of([&] { parse_build(with(build, "\"append\"", "\"scatter\""), "p", graph); }), needs("scatter"));
  const std::string manifest = format_document(Manifest{.needs = {"linear"}});
  EXPECT_THAT(error_of([&] { parse_manifest(with(manifest, "linear", "adapters"), "m"); }), needs("adapters"));
  EXPECT_NO_THROW(parse_manifest(with(manifest, "\"in_deliveries\"", "\"a_remark\""), "m"));
}

// A package leaves these out, so changing one would change what released packages mean.
TEST(Documents, DefaultsStayAsTheyWereReleased) {
  Json found;
  const auto add_kinds = [&]<class... Kinds>(const std::variant<Kinds...>& /*any*/, const char* group) {
    ((found[group][std::string(Kinds::kName)] = all_fields(Kinds{})), ...);
  };
  add_kinds(Op(), "ops");
  add_kinds(Step(), "steps");
  const auto add = [&](const auto&... records) { (found["records"].push_back(all_fields(records)), ...); };
  add(Graph{}, Node{}, Output{}, Weight{}, RopeSpec{}, Expert{}, ImageSettings{}, NpuBuild{}, Program{}, Schedule{},
      ProgramBuffer{}, Binding{}, StaticGraph{}, StaticNode{}, StaticTensor{}, Origin{}, CpuSettings{}, Adapter{});
  for (const Json& change : Json::diff(read_json(data_path("package-defaults.json")), found))
    EXPECT_EQ(change["op"], "add") << change;
}

TEST(Documents, RefuseAProgramThatLeavesItsBuffers) {
  const Graph graph = tiny_quantized("llama");
  NpuBuild build{.program = lowered_with(graph, {.context = 16}).program};
  EXPECT_EQ(format_document(parse_build(format_document(build), "p", graph)), format_document(build));
  build.program.buffers[std::get<WriteValue>(build.program.schedules[0].steps[0]).to].rows = 1;
  EXPECT_THAT(error_of([&] { parse_build(format_document(build), "p", graph); }), HasSubstr("\"embed\" does not fit"));
}

}  // namespace
}  // namespace hexlm::test
