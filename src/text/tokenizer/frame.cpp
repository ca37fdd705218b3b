#include "text/tokenizer/stages.hpp"

namespace hexlm {
namespace {

Frame read_template_frame(const JsonView& step, int vocabulary_size) {
  Frame frame;
  int texts = 0;
  for (const JsonView& part : step["single"].items()) {
    if (part["Sequence"]) {
      ++texts;
      continue;
    }
    const JsonView special = step["special_tokens"][part["SpecialToken"]["id"].text()];
    if (!special) throw special.error("the template uses it");
    for (const JsonView& id : special["ids"].items()) {
      if (id.token() >= vocabulary_size) throw id.error("the vocabulary has no such token");
      (texts == 0 ? frame.before : frame.after).push_back(id.token());
    }
  }
  if (texts != 1) throw step["single"].error("should hold the text once");
  return frame;
}

}  // namespace

Frame Frame::read(const JsonView& post_processor, int vocabulary_size) {
  Frame frame;
  for (const JsonView& step : post_processor.steps("processors")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel") continue;  // it changes only offsets
    if (type != "TemplateProcessing") throw step["type"].error("only TemplateProcessing and ByteLevel are supported");
    const Frame outer = read_template_frame(step, vocabulary_size);
    frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
    frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
  }
  return frame;
}

}  // namespace hexlm
