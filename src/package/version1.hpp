#pragma once

#include "base/json.hpp"

// Brings the documents of format version 1 into today's form. A package may mix versions, since a later compile adds
// its build to what is there, so each of these leaves a newer document as it is.
namespace hexlm::version1 {

void upgrade_manifest(Json& manifest);
void upgrade_graph(Json& graph);
void upgrade_build(Json& build);

}  // namespace hexlm::version1
