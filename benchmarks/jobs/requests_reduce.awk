$1 != path { if (NR > 1) printf "%s\t%.0f\n", path, sent; path = $1; sent = 0 }
{ sent += $2 }
END { if (NR) printf "%s\t%.0f\n", path, sent }
