// A fast parser for JSON objects that repeat the keys and punctuation of earlier documents.
//
// The text between two values is a separator. The separators seen at one position in a document
// form a trie, whose branches are optional or reordered keys:
//
//   {"user":␣ ── ,␣"time":␣ ─┬─ ,␣"ms":␣ ── }
//                            └─ }
//
// A separator is validated once, when it is inserted: its syntax, and that its key is unique on its
// path. After that, matching it takes one vector comparison, and only the values are scanned.
#pragma once

#include <deque>

#include "base/arena.h"

namespace mrfast {

class JsonLayoutCache {
 public:
  // Parses the Str `text` as json.loads does. Returns false for malformed text, a top-level scalar,
  // escape sequences, unsupported numbers, or more distinct keys than the cache holds.
  bool read(Value text, Arena& arena, Value& out);

 private:
  class Scanner;
  struct Separator;

  struct Layout {
    Separator* first = nullptr;
    uint32_t max_member_count = 0;  // the member count of the longest path
  };

  struct Separator {
    static constexpr size_t kMaxBytes = 64;

    char text[kMaxBytes] = {};
    uint32_t size = 0;
    uint32_t head_mask = 0;  // one bit for each of the separator's first 16 bytes
    uint32_t key_start = 0;  // 0 in the separator that closes the object
    Value key;               // the key's address is stale, and the scanner replaces it
    Separator* next = nullptr;
    Separator* alternative = nullptr;
    Layout inner;  // the layout of objects nested in this member's value
  };

  std::deque<Separator> separators_;
  Layout root_;
};

}  // namespace mrfast
