// Parses JSON text into Values with the exact semantics of json.loads.
//
// JSON lines repeat their keys and punctuation, so the reader caches those (json_layout.h) and
// scans only the values. simdjson parses the documents that miss the cache. Not thread-safe.
#pragma once

#include <memory>

#include "base/arena.h"
#include "text/json/json_layout.h"
#include "text/numbers.h"

namespace mrfast {

class JsonReader {
 public:
  JsonReader();
  ~JsonReader();

  // `text` is a Str. The strings of `out` point into `text` or `arena`. Invalid means that CPython
  // raises JSONDecodeError. Unsupported covers NaN and Infinity, ints beyond 64 bits, escaped lone
  // surrogates and deep nesting.
  ParseStatus read(Value text, Arena& arena, Value& out) {
    return layouts_.read(text, arena, out) ? ParseStatus::Ok
                                           : read_with_simdjson(text.text(), arena, out);
  }

 private:
  struct Parser;

  ParseStatus read_with_simdjson(std::string_view text, Arena& arena, Value& out);

  JsonLayoutCache layouts_;
  std::unique_ptr<Parser> parser_;
};

}  // namespace mrfast
