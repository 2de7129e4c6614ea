#!/bin/sh
# Usage: embed.sh PROFILE.ini...
# Prints the C source of the table that profile.h declares.
set -eu

echo '#include "policy/profile.h"'
index=0
rows=
for file; do
	bytes=$(od -An -v -tu1 "$file")
	echo "static const unsigned char data${index}[] = {"
	echo "$bytes" | sed 's/[0-9][0-9]*/&,/g'
	echo '0 };'
	rows="$rows { \"$(basename "$file" .ini)\", data$index },"
	index=$((index + 1))
done
echo "const struct shipped_profile shipped_profiles[] = {$rows { 0 } };"
