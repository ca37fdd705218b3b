#pragma once

#include "compiler/lower.hpp"
#include "support/models.hpp"
#include "toolchain/build.hpp"

namespace hexlm::test {

/// Takes a tiny model through the whole of verification, after a test has spoiled one of its stages.
class FaultTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!qnn::kHostCompiles) GTEST_SKIP() << "Qualcomm's compiler runs only on x86-64 Linux";
    use("llama");
  }

  /// By default all of a layer's weights have 4 bits.
  void use(const std::string& name, const std::string& recipe = R"({"budget":0})",
           const std::vector<std::string>& adapters = {}) {
    static std::map<std::tuple<std::string, std::string, std::vector<std::string>>, Quantized> made;
    const std::tuple key = {name, recipe, adapters};
    if (!made.contains(key)) {
      const TempDir folder;
      Source source({.model = data_path("models") / name}, Reporter::silent());
      PackageWriter writer(folder / "package");
      made.emplace(key, quantize(source, {.recipe = recipe, .allow_incoherent = true, .adapters = adapters}, writer,
                                 shared_pool(), Reporter::silent()));
    }
    model = made.at(key);
  }

  Graph& graph() { return component == Component::Text ? model->graph : model->tower->graph; }

  /// Names go without "model.layers.".
  static std::string whole(const std::string& name) { return "model.layers." + name; }
  Node& node(const std::string& name) { return *std::ranges::find(graph().nodes, whole(name), &Node::name); }
  Weight& weight(const std::string& name) { return graph().weights[weights_of(node(name).op).front()]; }

  static void edit(Weight& edited, const std::function<void(IntegerMatrix&)>& change) {
    IntegerMatrix integers = unpack_weight(edited);
    change(integers);
    edited = pack_weight(edited.name, integers);
  }

  /// A pass over each static node of that label.
  void at_each(const std::string& label, const std::function<void(StaticGraph&, StaticNode&)>& change) {
    pass = [=](Lowered& lowered) {
      for (StaticGraph& own : lowered.graphs) {
        for (StaticNode& one : own.nodes) {
          if (own.label(one) == whole(label)) change(own, one);
        }
      }
    };
  }

  /// QNN is that of tests/stand_in/faults.cpp from here on.
  void in_qnn(const std::string& fault, const std::string& at = "") {
    set("REAL", qnn_folder());
    set("FAULT", fault);
    set("AT", at);
    qnn = HEXLM_STAND_IN;
  }

  void set(const std::string& name, const std::string& value) {
    settings.erase(name);
    settings.try_emplace(name, "STAND_IN_" + name, value);
  }

  Report verify() {
    const TempDir folder;
    PackageWriter writer(folder / "package");
    const qnn::Target target{qnn.empty() ? qnn_folder() : qnn, find_soc("SM8650"), options.patience_seconds};
    const Lowering lowering = [&](const Graph& mended, const Plan& plan) {
      Lowered lowered = lower(mended, plan);
      if (pass) pass(lowered);
      if (has_rules) check_rules(lowered.graphs, graph().weights, target.soc, plan.share_weights);
      return lowered;
    };
    Report report{.soc = "SM8650", .max_kl = options.max_kl, .min_cosine = options.min_cosine};
    try {
      Build(*model, lowering, target, options, writer, report, shared_pool(), Reporter::silent(), component).verify();
    } catch (const FaultFound& found) {
      report.fault = found.fault();
    }
    return report;
  }

  Fault expect(FaultKind kind, std::optional<int> layer, const std::string& words) {
    const std::optional<Fault> fault = verify().fault;
    if (!fault) {
      ADD_FAILURE() << "the fault was not found";
      return {};
    }
    EXPECT_EQ(name_of(fault->kind), name_of(kind)) << fault->message();
    EXPECT_EQ(fault->layer, layer) << fault->message();
    EXPECT_THAT(fault->message(), HasSubstr(words));
    EXPECT_NE(fault->remedy, "");
    return *fault;
  }

  /// A static rule refuses it, and the rules are then turned off.
  void expect_rule(const std::string& words) {
    EXPECT_THAT(error_of([&] { verify(); }), HasSubstr(words));
    has_rules = false;
  }

  std::optional<Quantized> model;
  Component component = Component::Text;
  CompileOptions options{.layout = {.context = 48, .chunk = 16, .draft = 0}, .estimates = false, .works_around = false};
  std::function<void(Lowered&)> pass;
  bool has_rules = true;
  fs::path qnn;
  std::map<std::string, ScopedEnvironment> settings;
};

}  // namespace hexlm::test
