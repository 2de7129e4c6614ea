#!/usr/bin/env bats
# fs.etc = packaged: the jail's /etc has what is provably a package's, and nothing of the host's.
# bats file_tags=host-only

load helpers

# Each test has an /etc and a package database of its own.
setup() {
	common_setup
	ETC=$WORK/etc
	DPKG=$WORK/lib/dpkg
	COPIES=$HOME/.local/state/sbxrun/etc
	rm -f "$COPIES"
	mkdir -p "$ETC" "$DPKG/info" "$WORK/lib/ucf"
	cp /etc/{passwd,group} "$ETC"
	printf '%s\n' 'Package: app' 'Architecture: all' 'Conffiles:' >"$DPKG/status"
	conffile app/app.conf shipped

	local apart='--user --map-current-user --keep-caps' plain='setpriv --inh-caps=-all --ambient-caps=-all'
	if is_root; then apart='' plain=''; fi
	cat >"$WORK/sbxrun" <<-END
		#!/bin/sh
		exec unshare $apart --mount sh -ec 'mount --bind "$WORK/lib" /var/lib
			mount --bind "$ETC" /etc; exec $plain "$SBXRUN" "\$@"' - "\$@"
	END
	chmod +x "$WORK/sbxrun"
	REAL=$SBXRUN SBXRUN=$WORK/sbxrun
}

digest() {
	md5sum <"$1" | cut -d ' ' -f 1
}

# put NAME TEXT: a file in /etc that anyone may read.
put() {
	mkdir -p "$(dirname "$ETC/$1")"
	echo "$2" >"$ETC/$1"
}

# conffile NAME TEXT [FLAG]
conffile() {
	put "$1" "$2"
	echo " /etc/$1 $(digest "$ETC/$1")${3:+ $3}" >>"$DPKG/status"
}

# shown [OPTION...]: all in the jail's /etc but what every jail has.
shown() {
	jail "$@" -c 'cd /etc; find . -mindepth 1 -printf "%P\n"' |
		grep -vxE 'passwd|group|hosts|resolv.conf|nsswitch.conf|mtab|machine-id' | sort | paste -sd ' '
}

count_copies() {
	find "$COPIES" -mindepth 1 -maxdepth 1 | wc -l
}

@test "a conffile is shown only while it is as it was shipped, and anyone may read it" {
	conffile 'app/two words' shipped
	conffile app/old shipped obsolete
	conffile app/edited shipped
	conffile app/private shipped
	conffile closed/file shipped
	conffile app/swapped shipped
	put app/edited password
	put app/added password
	put corp/token password
	chmod 640 "$ETC/app/private"
	chmod 750 "$ETC/closed"
	ln -sf ../corp/token "$ETC/app/swapped"
	printf '%s\n' 'Description: x' " /etc/app/added $(digest "$ETC/app/added")" >>"$DPKG/status"
	assert_equal "$(shown)" 'app app/app.conf app/old app/two words'
	run -0 jail -c 'cat /etc/app/app.conf; ! grep -r password /etc'
	assert_equal "$output" shipped
	run -0 jail --set fs.etc=corp,app/edited -- cat /etc/corp/token /etc/app/edited
	assert_equal "$output" $'password\npassword'
}

@test "a file keeps its time and its right to run, and cannot be changed" {
	conffile app/run 'echo ran'
	chmod 755 "$ETC/app/run"
	touch -d @1000000000 "$ETC/app/run"
	umask 077
	run -0 jail -c '/etc/app/run; stat -c "%a %Y" /etc/app/run'
	assert_equal "$output" $'ran\n755 1000000000'
	for path in /etc /etc/app/run /etc/passwd /etc/hosts; do
		run -1 jail -- chmod 777 "$path"
		assert_contains "$output" "Read-only file system"
	done
}

@test "a file of ucf's is shown if its package ships the same under /usr" {
	put app/same shipped
	put app/filled password
	printf 'app \t /etc/app/%s\n' same filled >"$WORK/lib/ucf/registry"
	printf '%s  %s\n' "$(digest "$ETC/app/same")" usr/share/app/same \
		"$(digest "$ETC/app/filled")" var/lib/app/filled >"$DPKG/info/app:all.md5sums"
	assert_equal "$(shown)" 'app app/app.conf app/same'
}

@test "a package's folders are shown, and the symlinks in them that lead to what the jail sees" {
	mkdir "$ETC"/app/{empty,enabled,customer}
	printf '/etc/app/%s\n' empty enabled >"$DPKG/info/app.list"
	put corp/token password
	ln -s ../app.conf "$ETC/app/enabled/relative"
	ln -s /etc/app/enabled/relative "$ETC/app/enabled/absolute"
	ln -s ../../usr/bin/env "$ETC/app/program"
	ln -s ../corp/token "$ETC/app/token"
	ln -s user:password@example.org "$ETC/app/text"
	assert_equal "$(shown)" \
		'app app/app.conf app/empty app/enabled app/enabled/absolute app/enabled/relative app/program'
	run -0 jail -- /etc/app/program cat /etc/app/enabled/absolute
	assert_equal "$output" shipped
}

@test "without the word, the database or a state folder, the list alone serves" {
	put services listed
	assert_equal "$(shown --set fs.etc=none,services)" services
	[ ! -e "$COPIES" ]
	assert_equal "$(XDG_STATE_HOME=$ETC/services/state shown)" services
	assert_equal "$(HOME=$WORK/missing shown)" services
	[ ! -e "$WORK/missing" ]
	assert_equal "$(ulimit -f 64; shown)" services
	assert_equal "$(shown)" 'app app/app.conf services'
	rm "$DPKG/status"
	assert_equal "$(shown)" services
}

@test "listed entries and generated files are those of this start" {
	put services first
	put fonts/local.conf first
	local -r script='cat /etc/services /etc/fonts/local.conf /etc/app/app.conf; grep -o "$HOME" /etc/passwd'
	export XDG_STATE_HOME=$WORK/state
	assert_equal "$(jail -c "$script" | xargs)" "first first shipped $HOME"
	put services later
	put fonts/local.conf later
	assert_equal "$(HOME=$WORK/other jail -c "$script" | xargs)" "later later shipped $WORK/other"
}

@test "a pattern finds what /etc holds at this start" {
	put tool-1 one
	assert_equal "$(shown --set 'fs.etc=tool-*')" "app app/app.conf tool-1"
	mv "$ETC"/tool-{1,2}
	assert_equal "$(shown --set 'fs.etc=tool-*')" "app app/app.conf tool-2"
}

@test "grants and hidden paths apply to it, and leave no trace for other jails" {
	conffile other/file shipped
	put app/local mine
	put corp/token password
	assert_equal "$(shown --hide /etc/app)" 'other other/file'
	assert_equal "$(shown --hide /etc)" ''
	run -0 jail --ro /etc/app --rw /etc/corp/token -c 'cat /etc/app/local /etc/other/file
		echo new >/etc/corp/token'
	assert_equal "$output" $'mine\nshipped'
	assert_file "$ETC/corp/token" new
	run -0 jail --ro /etc -- cat /etc/corp/token
	assert_equal "$(shown)" 'app app/app.conf other other/file'
}

@test "starts share one copy until a package changes, and a damaged one is made again" {
	local pids=() pid
	for _ in 1 2 3 4; do
		"$SBXRUN" -- test -e /etc/app/app.conf &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do wait "$pid"; done
	assert_equal "$(count_copies)" 1
	rm -r "$COPIES"/*/etc
	assert_equal "$(shown)" 'app app/app.conf'
	assert_equal "$(count_copies)" 1
	conffile new shipped
	assert_equal "$(shown)" 'app app/app.conf new'
}

@test "old copies are removed, but not one that a box shows" {
	local i
	in_box -- true
	for i in {1..12}; do
		conffile "$i" shipped
		jail -- test -e "/etc/$i"
	done
	assert_between "$(count_copies)" 2 8
	run -0 in_box -c 'cat /etc/app/app.conf; [ ! -e /etc/1 ]'
	assert_equal "$output" shipped
}

@test "a jail that can write around the state folder cannot reach the copies" {
	run -0 jail --rw "$HOME/.local" -c 'cat /etc/app/app.conf; ! ls "$HOME/.local/state/sbxrun/etc" 2>/dev/null'
	assert_equal "$output" shipped
	assert_equal "$(count_copies)" 1

	mv "$COPIES" "$WORK/moved"
	ln -s "$WORK/moved" "$COPIES"
	assert_equal "$(shown)" 'app app/app.conf'
	assert_equal "$(shown --rw "$WORK/moved")" ''
}

@test "learn asks only for what the copy lacks" {
	put app/local mine
	ln -s app.conf "$ETC/app/link"
	"$SBXRUN" learn -- cat /etc/app/{app.conf,link,local} >"$WORK/learned.ini"
	assert_equal "$(grep -o '^etc = [^ ]*' "$WORK/learned.ini")" 'etc = app/local'
	run -0 jail --profile "$WORK/learned.ini" -- cat /etc/app/{link,local}
	assert_equal "$output" $'shipped\nmine'
}

@test "only the word itself covers the word in a ceiling" {
	printf '[fs]\netc = none, p*\n' >"$WORK/ceiling.ini"
	run -125 jail --within "$WORK/ceiling.ini" --set fs.etc=none,packaged -- true
	assert_contains "$output" "cannot widen fs.etc"
	jail --within "$WORK/ceiling.ini" --set fs.etc=none,php -- true
}

@test "PHP and R find their settings as they do outside" {
	local SBXRUN=$REAL
	command -v php Rscript >/dev/null || skip "needs php or R"
	if command -v php >/dev/null; then
		assert_equal "$(jail -- php -m)" "$(php -m)"
	fi
	if command -v Rscript >/dev/null; then
		local -ra ask=(Rscript --default-packages=base -e 'cat(Sys.getenv("R_PLATFORM"), .libPaths())')
		assert_equal "$(jail -- "${ask[@]}" 2>&1)" "$("${ask[@]}" 2>&1)"
	fi
}
