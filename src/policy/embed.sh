#!/bin/sh
# Usage: embed.sh PROFILE.ini...
# Prints the C source of the table that shipped.h declares.
set -eu

echo '#include "policy/shipped.h"'
index=0
rows=
for file; do
	bytes=$(od -An -v -tu1 "$file")
	echo "static const unsigned char data${index}[] = {"
	echo "$bytes" | sed 's/[0-9][0-9]*/&,/g'
	echo '0 };'
	rows="$rows { \"$(basename "$file" .ini)\", data$index, sizeof(data$index) - 1 },"
	index=$((index + 1))
done
echo "const struct shipped_profile shipped_profiles[] = {$rows { 0 } };"
