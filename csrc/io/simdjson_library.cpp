// Compiles the simdjson library, whose source is in the build requirement pysimdjson.

#include <simdjson.cpp>  // NOLINT(bugprone-suspicious-include)
