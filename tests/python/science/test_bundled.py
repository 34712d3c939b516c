"""The libraries that come with the science pack, each used as an analyst would."""

import json
import re

import ortet
import pytest
from native_support import wheel
from support import GUESTS

PRELUDE = "import io, warnings, matplotlib.pyplot as plt, pandas as pd"
TABLE = "table = pd.DataFrame({'name': ['é', '東京'], 'n': [1, 2]})\n"

# Each program, and the value that it has natively.
PROGRAMS = {
    "excel": (
        TABLE + "found = []\nfor engine in 'openpyxl', 'xlsxwriter':\n"
        "    table.to_excel('t.xlsx', engine=engine, index=False)\n"
        "    found.append(pd.read_excel('t.xlsx').equals(table))\nfound",
        [True, True],
    ),
    "xpath and xslt": (
        """
from lxml import etree
tree = etree.XML("<a><b n='2'>x</b><b n='1'>y</b></a>")
sheet = etree.XML('''<s:stylesheet version="1.0" xmlns:s="http://www.w3.org/1999/XSL/Transform"
    xmlns:m="http://exslt.org/math"><s:output method="text"/><s:template match="/">
    <s:for-each select="//b"><s:sort select="@n"/><s:value-of select="."/></s:for-each>
    <s:value-of select="m:max(//@n)"/></s:template></s:stylesheet>''')
[tree.xpath("sum(//@n)"), str(etree.XSLT(sheet)(tree))]""",
        [3.0, "yx2"],
    ),
    "xml files, schemas and errors": (
        """
from lxml import etree, objectify
open("a.xml", "wb").write('<?xml version="1.0" encoding="Shift_JIS"?><a>東</a>'.encode("sjis"))
schema = etree.XMLSchema(etree.XML('<schema xmlns="http://www.w3.org/2001/XMLSchema">'
                                   '<element name="a" type="int"/></schema>'))
try:
    etree.XML("<a>\\n<b></a>")
except etree.XMLSyntaxError as error:
    line = error.lineno
[[each.text for _, each in etree.iterparse("a.xml")], schema.validate(etree.parse("a.xml")),
 schema.validate(etree.XML("<a>1</a>")), line, objectify.XML("<a><n>4</n></a>").n + 1]""",
        [["東"], False, True, 2, 5],
    ),
    "html and xml tables": (
        TABLE + "[pd.read_html(io.StringIO(table.to_html(index=False)))[0].equals(table),\n"
        " pd.read_xml(io.StringIO(table.to_xml(index=False))).equals(table)]",
        [True, True],
    ),
    "soup": (
        "from bs4 import BeautifulSoup\n"
        "[BeautifulSoup('<p class=a>x<p>y', kind).select('p.a')[0].contents[0] + ''\n"
        " for kind in ('lxml', 'html.parser')]",
        ["x", "x"],
    ),
    "slides": (
        """
import pptx
deck = pptx.Presentation()
slide = deck.slides.add_slide(deck.slide_layouts[5])
slide.shapes.title.text = "Sales"
plt.plot([1, 2]); plt.savefig("a.png"); plt.close()
slide.shapes.add_picture("a.png", 0, 0)
deck.save("a.pptx")
[shape.name for shape in pptx.Presentation("a.pptx").slides[0].shapes]""",
        ["Title 1", "Picture 2"],
    ),
    "pdf": (
        """
import pypdf
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table
story = [Paragraph("<b>Sales</b>", getSampleStyleSheet()["Title"]), Table([["north"], [12]])]
SimpleDocTemplate("a.pdf").build(story)
pypdf.PdfReader("a.pdf").pages[0].extract_text().split()""",
        ["Sales", "north", "12"],
    ),
    "seaborn": (
        TABLE + "import seaborn\nlen(seaborn.barplot(table, x='name', y='n').patches)",
        2,
    ),
    "markdown and styles": (
        TABLE + "[table[['n']].to_markdown(index=False).split()[:3],\n"
        " 'color: red' in table.style.map(lambda _: 'color: red').to_html()]",
        [["|", "n", "|"], True],
    ),
    "yaml": (
        "import yaml\n[yaml.load('a: [1, é]', way) for way in (yaml.SafeLoader, yaml.CSafeLoader)]"
        " + [yaml.dump([1], Dumper=yaml.CDumper)]",
        [{"a": [1, "é"]}, {"a": [1, "é"]}, "- 1\n"],
    ),
    "regex": (
        r"import regex; regex.findall(r'\p{Han}+|(?:cat){e<=1}', '東京 cot', pos=0)[0]",
        "東京",
    ),
    "pytz": (
        "import pytz; str(pd.Timestamp('2024-07-01', tz=pytz.timezone('Europe/Paris')))",
        "2024-07-01 00:00:00+02:00",
    ),
    "requests": (
        "import requests; requests.Request('GET', 'http://é.test', params={'a': 1}).prepare().url",
        "http://xn--9ca.test/?a=1",
    ),
    "sympy": ("import sympy; str(sympy.integrate(sympy.sympify('x * exp(x)')))", "(x - 1)*exp(x)"),
    "networkx": ("import networkx as nx; nx.shortest_path(nx.cycle_graph(5), 0, 3)", [0, 4, 3]),
    "pydantic": (
        "import pydantic\nclass Item(pydantic.BaseModel):\n    n: int\n"
        "Item(n='3').model_dump_json()",
        '{"n":3}',
    ),
    "pytest": (
        "import subprocess\nopen('test_a.py', 'w').write('def test_a(): assert 1 + 1 == 3')\n"
        "done = subprocess.run(['pytest', '-q'], capture_output=True, text=True)\n"
        "[done.returncode, 'assert (1 + 1) == 3' in done.stdout]",
        [1, True],
    ),
    "webp": (
        """
from PIL import Image
red, blue = (Image.new("RGBA", (16, 16), colour) for colour in ((255, 0, 0, 128), "blue"))
red.save("a.webp", lossless=True)
blue.save("b.webp", quality=80, save_all=True, append_images=[red])
lossy = Image.open("b.webp")
[list(Image.open("a.webp").getpixel((0, 0))), lossy.n_frames, lossy.getpixel((8, 8))[2] > 250]""",
        [[255, 0, 0, 128], 2, True],
    ),
    "tiff": (
        """
from PIL import Image, ImageChops
grey, errors = Image.linear_gradient("L").convert("RGB"), []
for kind in "tiff_lzw tiff_adobe_deflate packbits lzma group4 jpeg".split():
    image = grey.convert("1") if kind == "group4" else grey
    for file in "a.tif", io.BytesIO():
        image.save(file, "TIFF", compression=kind)
        back = Image.open(file)
        error = ImageChops.difference(back, image).convert("L").getextrema()[1]
        errors += [kind] * (back.info["compression"] != kind or error > 4 * (kind == "jpeg"))
errors""",
        [],
    ),
    "fonts by name": (
        "from PIL import ImageFont\n"
        "ImageFont.truetype('/usr/share/fonts/truetype/dejavu/DejaVuSans-Bold.ttf').getname()[1]",
        "Bold",
    ),
}


@pytest.fixture
def box():
    with ortet.Sandbox(limits=ortet.Limits(timeout=300)) as box:
        box.python(PRELUDE).check()
        yield box


@pytest.mark.parametrize(("code", "expected"), PROGRAMS.values(), ids=PROGRAMS)
def test_a_library_at_work(box, code, expected):
    result = box.python(code).check()
    assert (result.value, result.stderr) == (expected, "")


@pytest.mark.parametrize("setting", ["", "import seaborn; seaborn.set_theme(style='white')"])
def test_chinese_japanese_and_korean_labels_have_glyphs(box, setting):
    code = """
plt.title("销售额 売上グラフ 매출액"); plt.xlabel("面积 ($m^2$)")
for kind in "png", "svg", "pdf":
    plt.savefig(f"a.{kind}")
"""
    assert box.python(setting + code).check().stderr == ""  # a missing glyph is warned of
    assert len(set(re.findall(rb'id="(WenQuanYi[^"]*)"', box.files.read("a.svg")))) == 13


def test_what_is_described_imports_and_was_not_loaded(box):
    libraries = json.loads((GUESTS / "science/guest.json").read_text())["libraries"]
    assert ", ".join(libraries) in box.describe()
    names = [name for name in libraries[libraries.index("dateutil") + 1 :] if name != "pytz"]
    assert box.python(f"import sys; [n for n in {names} if n in sys.modules]").value == []
    box.python(f"import {', '.join(names)}").check()


def test_metadata_is_whole_and_every_requirement_is_met(box):
    code = """
from importlib import metadata
from packaging.requirements import Requirement
needs = [Requirement(text) for each in metadata.distributions() for text in each.requires or ()]
needs = [need for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
[[str(need) for need in needs if metadata.version(need.name) not in need.specifier],
 "numpy" in {need.name for need in needs}, metadata.packages_distributions()["yaml"]]"""
    assert box.python(code).check().value == [[], True, ["PyYAML"]]


def test_a_version_that_is_given_takes_the_place_of_the_packs(tmp_path):
    with ortet.Sandbox(packages=[wheel(tmp_path, "tabulate", "0.1")]) as box:
        code = "import importlib.metadata as m, tabulate; [tabulate.VERSION, m.version('tabulate')]"
        assert box.python(code).check().value == ["0.1", "0.1"]
