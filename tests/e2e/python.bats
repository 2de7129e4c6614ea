#!/usr/bin/env bats
# The Python package. Its cases are in python-cases.py; Inspect and Ray are in tests/python.
# bats file_tags=host-only

load helpers
load image

setup() {
	common_setup
	export PATH=${SBXRUN%/*}:$PATH PYTHONPATH=$SBXRUN_SOURCE/src/python
}

# cases CLASS: runs that class of tests, which must leave no box.
cases() {
	run -0 /usr/bin/python3 -B -W error "$BATS_TEST_DIRNAME/python-cases.py" "$1"
	assert_lacks "$output" "Ran 0 tests" Warning
	assert_equal "$("$SBXRUN" box list)" ""
}

@test "Python runs commands, and tells exactly how they ended" {
	cases Commands
}

@test "Python reads, writes and copies files" {
	cases Files
}

@test "Python makes, finds, forks, restores and removes boxes" {
	cases Boxes
}

# bats test_tags=plain-build
@test "Python imports images, and runs in them as any user" {
	make_root root
	cases Images
}

@test "with asyncio calls overlap, and one that is cancelled leaves nothing" {
	cases Asyncio
}

# bats test_tags=host-user
@test "pip installs the package from a git URL, typed and of sbxrun's version" {
	git init -q repo
	mkdir repo/src
	cp -R "$SBXRUN_SOURCE/src/python" repo/src
	git -C repo add .
	git -C repo -c user.name=test -c user.email=test@example.org commit -qm start
	/usr/bin/python3 -m pip install --quiet --no-index --no-build-isolation --target site \
		"git+file://$TASK/repo#subdirectory=src/python"
	[ -e site/sbxrun/py.typed ]
	PYTHONPATH=site run -0 /usr/bin/python3 -c 'import importlib.metadata as m, sbxrun.aio
print("sbxrun", m.version("sbxrun"))
print(m.requires("sbxrun"), m.entry_points(group="inspect_ai")["sbxrun"].value)
with sbxrun.Box.create() as box: print(box.run("echo ran").text)'
	assert_lines "$output" "$("$SBXRUN" --version)" "None sbxrun.inspect_sandbox" ran
}

# bats test_tags=host-user
@test "the manual's first example prints what its comments say" {
	sed -n '/^import sbxrun$/,/^\.Ed/{/^\.Ed/q;s/\\e/\\/g;p}' "$SBXRUN_SOURCE/man/sbxrun-python.7" >example.py
	run -0 /usr/bin/python3 -B example.py
	assert_equal "$output" "$(sed -n 's/.*print(.*  # //p' example.py)"
	assert_contains "$output" 42
}

# bats test_tags=host-user
@test "--fresh only makes a box, and --existing never does" {
	refused "there is no box b" --box b --existing
	refused "only one of --fresh and --existing, and --box" --fresh
	refused "only one of --fresh and --existing, and --box" --box b --fresh --existing
	in_box --fresh -- true
	refused "box b exists already" --box b --fresh
	in_box --existing -- true
}
