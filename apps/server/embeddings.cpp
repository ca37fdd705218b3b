#include "server/embeddings.hpp"

#include <boost/beast/core/detail/base64.hpp>

#include "api/options_json.hpp"

namespace hexlm::server {
namespace {

/// Of the floats' bytes.
std::string in_base64(std::span<const float> vector) {
  namespace base64 = boost::beast::detail::base64;
  std::string text(base64::encoded_size(vector.size_bytes()), '\0');
  base64::encode(text.data(), vector.data(), vector.size_bytes());
  return text;
}

}  // namespace

EmbeddingRequest EmbeddingRequest::parse(std::string_view body) {
  constexpr size_t kMostTexts = 2048;  // as OpenAI has it
  OrderedJson json = parse_body(body);
  EmbeddingRequest request;
  if (!OptionReader::read(json["input"], request.texts) || request.texts.empty() || request.texts.size() > kMostTexts)
    refuse_field("input",
                 fmt::format("must be a string or a list of 1 to {}; token ids are not taken, since clients make them "
                             "with another tokenizer",
                             kMostTexts));
  read_field(json, "dimensions", request.options.dimensions);
  if (json["dimensions"] == 0) refuse_field("dimensions", "must be at least 1");
  const OrderedJson& format = json["encoding_format"];
  if (!format.is_null() && format != "float" && format != "base64")
    refuse_field("encoding_format", R"(must be "float" or "base64")");
  request.wants_base64 = format == "base64";
  return request;
}

Json EmbeddingRequest::response(const api::Embeddings& embeddings, const std::string& model) const {
  Json data = Json::array();
  for (const std::vector<float>& vector : embeddings.vectors)
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", wants_base64 ? Json(in_base64(vector)) : Json(vector)}});
  return {{"object", "list"},
          {"model", model},
          {"data", data},
          {"usage", {{"prompt_tokens", embeddings.tokens}, {"total_tokens", embeddings.tokens}}}};
}

}  // namespace hexlm::server
