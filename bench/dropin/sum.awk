BEGIN { FS = "\t" }
# Appending "" compares keys as text, even those that look like numbers.
NR > 1 && $1 "" != key { print key "\t" total; total = 0 }
{ key = $1 ""; total += $2 }
END { if (NR) print key "\t" total }
