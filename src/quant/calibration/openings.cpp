#include "quant/calibration/calibration.hpp"

namespace hexlm {

std::span<const Opening> calibration_openings() {
  static constexpr Opening kOpenings[] = {
      {true, "Explain how vaccines train the immune system, step by step."},
      {false, "The town was founded in 1847 on the east bank of the river, and"},
      {false, "import os\nimport json\n\n\ndef load_settings(path):\n"},
      {true, "请介绍一下中国的四大发明，以及它们对世界的影响。"},
      {false, " born in a small village near the coast, she studied"},
      {true, "A train leaves at 9:15 and covers 210 km at 84 km/h. When does it arrive? Show your work."},
      {false, "\n\nChapter 3\n\n\"You can't be serious,\" he said."},
      {true, "Write a JavaScript function that groups an array of orders by customer, with a test."},
      {false, "La ville est connue pour son marché, ses ponts et"},
      {false, "1. Preheat the oven to 180 °C.\n2."},
      {true, "Summarize the causes of the First World War in a table."},
      {false, "#include <stdio.h>\n#include <stdlib.h>\n\nstruct node {\n"},
      {false, "Officials said on Tuesday that the new rules would"},
      {true, "¿Cuáles son las ventajas y los inconvenientes de la energía solar?"},
      {false, "Abstract. We study the convergence of"},
      {true, "Draft a polite email that asks my landlord to repair the heating. 🙂"},
      {false, "人工智能是计算机科学的一个分支，它"},
      {false, "The album was released in March 2004 and received"},
      {true, "Give me a JSON object that describes three books, with title, year and tags."},
      {false, "Die Geschichte der Eisenbahn beginnt"},
      {false, "In the second season of the series, the"},
      {true, "I can't sleep before exams. What could I try?"},
      {false, "SELECT c.name, COUNT(*) AS orders\nFROM"},
      {false, "During the battle, the fleet"},
      {true, "日本の四季について教えてください。"},
      {false, "Q: Why is the sky blue?\nA:"},
      {true, "Rewrite this more formally: hey, the thing you sent is broken, send another one asap"},
      {false, "The species is found in"},
      {false, "Москва — столица России и"},
      {true, "Tell a short story about a lighthouse keeper and a fox."},
      {false, "After winning the league in 1998, the club"},
  };
  return kOpenings;
}

}  // namespace hexlm
