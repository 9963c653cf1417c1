"""Expected results of `-input` globs and `${name}`. tests/interop checks them against Hadoop."""

import os
import pwd

# Each file holds its own path.
GLOB_FILES = [
    *["in/a", "in/a1.log", "in/a[1]", "in/a1", "in/b", "in/b1.log", "in/^c", "in/_x", "in/.y"],
    *["in/sub/c.log", "in/sub/_z", "odd/a,b", "odd/{x}", "odd/a+(1)$", "odd/*", "odd/é"],
    *["tree/_tmp/f", "tree/one/f", "tree/one/g", "tree/two/g", "tree/two/deep/f", "tree/f"],
]
# Each pattern, and the sorted paths of the files that it reads.
GLOBS = {
    "in/[^a]*": "in/^c in/b in/b1.log in/sub/c.log",
    "in/[!a-r]*": "in/^c in/sub/c.log",
    "in/[a^]?": "in/^c in/a1",
    "in/^*": "in/^c",
    "in/{a*,*1.log}": "in/a in/a1 in/a1.log in/a[1] in/b1.log",
    "in/**": "in/^c in/a in/a1 in/a1.log in/a[1] in/b in/b1.log in/sub/c.log",
    "in/**/*.log": "in/sub/c.log",
    "tree/**/f": "tree/_tmp/f tree/one/f",
    "in/{a,absent}": "in/a",
    "in/{a,a,_x,.y}": "in/a",
    "in/a{,1{,.log}}": "in/a in/a1 in/a1.log",
    "in/a[1]": "in/a1",
    r"in/a\[1\]": "in/a[1]",
    r"in/\b": "in/b",
    r"in/?\d*g": "in/a1.log in/b1.log",
    "in/*[]]": "in/a[1]",
    "in/s*/": "in/sub/c.log",
    "./in//sub/../[b]": "in/b",
    "{in/a,in/[ab],absent/a}": "in/a in/a in/b",
    "tree/{one,{two/deep,absent/x}}/f": "tree/one/f tree/two/deep/f",
    "in/a,in/{a,b}": "in/a in/a in/b",
    "odd/a?b": "odd/a,b",
    r"odd/{a\,b,c}": "odd/a,b",
    r"odd/\{x\}": "odd/{x}",
    "odd/?+(1)$": "odd/a+(1)$",
    r"odd/\*": "odd/*",
    "odd/?": "odd/* odd/é",
}
# Each pattern, and a part of its error message.
INVALID_GLOBS = {
    "in/z*": "no input file matches",
    "in/_*": "no input file matches",
    "in/{absent,missing}": "no input file matches",
    r"in/b\[1\]": "no input file matches",
    "in/a,in/z?": "no input file matches",
    "in/a/*": "no input file matches",
    "in/[a": r"a \[ is not closed",
    "in/{a": "a { is not closed",
    "in/[[a]": "unescaped",
    "in/[z-a]": "bad character range",
    "in/a\\": "backslash",
}
# Options, and the value of the variable `x` in the first map task.
SUBSTITUTIONS = {
    "-D 'x=${a}/${b}' -D a=1 -D 'b=${a}2'": "1/12",
    "-D 'x=${a${b}}' -D b=1 -D a1=nested": "nested",
    "-D 'x=${a}${absent}${a}' -D a=1": "1${absent}${a}",
    "-D 'x=$a${}${a b}${a}' -D a=1": "$a${}${a b}1",
    "-D 'x=${a}${x}' -D a=1": "${a}${x}",
    "-D 'x=${mapred.job.name}' -D mapreduce.job.name=new": "new",
    "-D 'x=${env.LC_ALL},${env.LC_ALL:-no},${env.LC_ALL-no}'": "C.UTF-8,C.UTF-8,C.UTF-8",
    "-D 'x=${env.ABSENT:-a-b},${env.ABSENT-c},${env.ABSENT}'": "a-b,c,${env.ABSENT}",
    "-D 'x=${user.name}${file.separator}'": f"{pwd.getpwuid(os.getuid()).pw_name}/",
    "-D 'x=${mapreduce.task.partition},${mapreduce.job.reduces}'": "0,0",
    "-D a=1 -cmdenv 'x=${a}'": "1",
}
