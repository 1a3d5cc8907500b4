"""Edge lists and graph files, as they are really saved."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmfcli
from mmfcli import MMFError
from tests.support import dense, path


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ("# Nodes: 3\n9\t10\n10\t200\n", [9, 10, 200]),
        ("1 2\n2 1\n3 2\n2 3\n2 3", [1, 2, 3]),
        ("\ufeffsource,target\r\n-5,0\r\n0,9000000000000000001\r\n,\r\n", [-5, 0, 9000000000000000001]),
        ('"u";"v";"w"\n"1";"2";"1.0"\n"2";"3";"1"\n', [1, 2, 3]),
        ("1.000000e+00 2.000000e+00\n2.000000e+00 3.000000e+00\n", [1, 2, 3]),
        ("from to\nann bob\nbob çy\n", ["ann", "bob", "çy"]),
        ("Los Angeles,New York\nNew York,San Jose\n", ["Los Angeles", "New York", "San Jose"]),
        ('a b\t"c, d"\n"c, d"\te\n', ["a b", "c, d", "e"]),
        ("007 7\n7 10\n", ["007", "7", "10"]),
        ("weight,label,Source,Target\n1,x,4,5\n1,y,5,6\n", [4, 5, 6]),
        (",source,target\n0,4,5\n1,5,6\n", [4, 5, 6]),
        ("1 2\n# halfway\n2 3\n", [1, 2, 3]),
        ("a \xe9\ne\u0301 \xfc\n", ["a", "\xe9", "\xfc"]),
        ("0,1\na,b\nb,c\n", ["a", "b", "c"]),
        ("a,b c\nb\xa0c,d\n", ["a", "b c", "d"]),
        ("0 1\n1 2\n", [0, 1, 2]),
        ("0,1\n1,2\n1,0\n", [0, 1, 2]),
        ("# From a crawl\n0\t1\n1\t2\n", [0, 1, 2]),
        (",0,1\n0,7,8\n1,8,9\n2,9,8\n", [7, 8, 9]),
        ('"from" "to"\n"1" 10 20\n"2" 20 30\n', [10, 20, 30]),
        ('"","regulator","gene"\n"1","a","b"\n"2","b","c"\n', ["a", "b", "c"]),
        ("id,u,v\n0,10,20\n1,20,30\n", [10, 20, 30]),
        ("source,target\n#a,b\n# a remark\nb,c\n", ["#a", "b", "c"]),
        ("Source,Target,Type,Id\na,b,Undirected,0\nb,c,Undirected,1\n", ["a", "b", "c"]),
        ("Friends, 2019\n\nfrom;to;weight\na;b;1,0\n;;\nb;c;1\n;;\n", ["a", "b", "c"]),
        ("% sym unweighted\n% 2 3 3\n1 2\t1 1200000000\n2 3\t1 1200000007\n", [1, 2, 3]),
        ("  1   2\n#5 6\n  2  30 \n", [1, 2, 30]),
        ('source, target\na, "b, jr"\n"b, jr", c\n', ["a", "b, jr", "c"]),
        ("source,target\n1.0,2\n2.0,3\n", [1, 2, 3]),
        ("from,to\n99999,1e+05\n100000,100001\n", [99999, 100000, 100001]),
        ("a b {}\nb c {'colour': 'red', 'weight': np.float64(1.0)}\n", ["a", "b", "c"]),
        ('"#a","#b"\n"#b",c\n', ["#a", "#b", "c"]),
        ("who whom weight\na b 1\nb c 1\n", ["a", "b", "c"]),
    ],
)
def test_edge_list_variants(read, content, nodes):
    contents = read(content)
    np.testing.assert_equal(dense(contents.matrix), dense(path(3)))
    assert contents.nodes.tolist() == nodes
    assert contents.about["edges"] == 2


@given(
    st.dictionaries(st.frozensets(st.integers(0, 30), min_size=1, max_size=2), st.floats(0.1, 9), min_size=4),
    st.sampled_from(["", "n"]),
    st.sampled_from(" \t,;"),
)
def test_weighted_edges_against_a_loop(read, edges, prefix, separator):
    lines = [(min(edge), max(edge), weight) for edge, weight in edges.items()]
    lines += [(j, i, weight) for i, j, weight in lines[::2]]
    contents = read(
        "".join(f"{prefix}{i}{separator}{prefix}{j}{separator}{weight}\n" for i, j, weight in lines), text="edges"
    )
    names = [str(node) for node in contents.nodes]
    expected = np.zeros((len(names), len(names)))
    for i, j, weight in lines:
        i, j = names.index(f"{prefix}{i}"), names.index(f"{prefix}{j}")
        expected[i, j] = expected[j, i] = weight
    np.testing.assert_equal(dense(contents.matrix), expected)


@pytest.mark.parametrize("content", ["1 2 5\n2 1 6\n2 3 7\n3 2 8\n", "1 2 x\n2 3 y z\n", "1 2 1 1999\n2 3 1 2004\n"])
def test_further_columns_can_be_ignored(read, content):
    with pytest.raises(MMFError, match="unweighted=True"):
        read(content)
    np.testing.assert_equal(dense(read(content, unweighted=True).matrix), dense(path(3)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 1,500\n2 3 2,500\n", "decimals or thousands"),
        ("regulator,gene\na,b\nb,c\n", "header=True or header=False"),
        ("source,target\ntarget,goal\n", "header=True or header=False"),
        ("0,1\n1,2\n", "may be a header"),
        ("7 5\n1 2\n2 3\n3 4\n4 5\n5 7\n", "counts the nodes"),
        ("1700000000 1 2\n1700000020 2 3\n", "column 1 may hold times"),
        ("1 2 1700000000123\n2 3 1700000020456\n", "column 3 may hold times"),
        ("# SRC DST TIME\n1 2 5\n2 3 9\n", "column 'TIME' may hold times"),
        ("id,x,y\n0,10,20\n1,20,30\n", "column 'id' seems to be an index"),
        ("0,5,6\n1,6,7\n2,5,7\n3,7,8\n", "column 1 may only number the rows"),
        ("# a\nb 1\nc 2\n# b\nc 3\n", "LGL"),
        ('"","V1","V2","V3"\n"1",4,1,0\n"2",1,3,1\n"3",0,1,2\n', "3 × 3"),
        ('"from","to"\n"a","b"\n"b",NA\n', "'NA' may stand for a missing id"),
        ("#py #ml\nbob #ai\nbob al\n", "'#py' may start a comment or an edge"),
        ("a pp b\nb pp c\n", "column 3 does not look like weights"),
        ("a,b\nb,c\n#d,a\n", "line 3 may be a comment or a row"),
        ('source,target\na,"b\nb,c\n', "quote is left open"),
        ("4 4\n2 4\n1 3\n2 4\n1 3\n", "METIS"),
        ("3 2\n2\n1 3\n2\n", "METIS"),
        ("0.5 1.5\n2.5 3.5\n", "decimals"),
        ("2 1 0\n1 2 1\n0 1 2\n", "3 × 3"),
        ("1\n2\n", "1 column"),
        ("1 2\n2 3 4\n", "line 2 has a column count of 3"),
        ("1,2,1\n2,,1\n", "line 2"),
        ("1 2 nan\n2 3 1\n", r"row 1 \(line 1\), column 3: the value is missing"),
        ("1 2\n#N/A 3\n", "#N/A"),
        ("1 2\n2 3\nnan 4\n", "'nan'"),
        ("source,target,year\n1,2,1999\n", "may hold times"),
        ("source,target\n", "empty"),
        ("0,1\n7,8\n8,9\n", "may be a header"),
        ("a #b\n#b c\n", "comment"),
        ("".join(f"{i} {i + 1}\n" for i in range(30)) + "total 30\n", "'total'"),
        ("é a\n".encode("latin-1"), "UTF-8"),
        ("# nothing\n", "empty"),
    ],
)
def test_doubtful_edge_lists_are_refused(read, content, cause):
    with pytest.raises(MMFError, match=cause):
        read(content)


def test_a_square_table_is_not_cut_down_to_two_columns(read):
    with pytest.raises(MMFError, match="square matrix"):
        read("0 1 1 0\n1 0 1 0\n1 1 0 1\n0 0 1 0\n", unweighted=True)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("regulator,gene\na,b\nb,c\n", {"header": True}),
        ("Genes,\nregulator,gene\na,b\nb,c\n", {"header": True}),
        ("0,1\n1,2\n", {"header": False}),
        ("1.1 1.10\n1.10 1.2\n", {"text": "edges"}),
        ("0,1\n1,2\n", {"text": "edges"}),
        ("source,target\nNA,US\nUS,ZA\n", {"text": "edges"}),
        ("a pp b\nb pp c\n", {"use": "1,3"}),
        ("1700000000 1 2\n1700000020 2 3\n", {"ignore": 1}),
        ("when,who,whom,n\nMon,a,b,1\nTue,b,c,1\n", {"use": ["who", "whom", 4]}),
    ],
)
def test_an_option_settles_each_doubt(read, content, options):
    np.testing.assert_equal(dense(read(content, **options).matrix), dense(path(3)))


listings = st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6), st.integers(1, 9)), min_size=1, max_size=25)


def listed(lines):
    return "source,target,weight\n" + "".join(f"{i},{j},{weight}\n" for i, j, weight in lines)


@given(listings, st.sampled_from(["sum", "mean", "max"]))
def test_repeats_against_pandas(read, lines, repeats):
    found = read(listed(lines), repeats=repeats)
    expected = pd.DataFrame([(min(i, j), max(i, j), weight) for i, j, weight in lines]).groupby([0, 1])[2].agg(repeats)
    graph = nx.Graph([(i, j, {"weight": weight}) for (i, j), weight in expected.items()])
    np.testing.assert_allclose(found.toarray(), nx.to_numpy_array(graph, found.nodes.tolist()))


@given(listings)
def test_symmetrizing_a_directed_network_is_as_for_its_matrix(read, lines):
    graph = nx.DiGraph([(i, j, {"weight": weight}) for i, j, weight in [*lines, (7, 8, 1), (8, 7, 4)]])
    found = read(listed(graph.edges(data="weight")), symmetrize=True)
    a = nx.to_numpy_array(graph, found.nodes.tolist())
    np.testing.assert_allclose(found.toarray(), (a + a.T) / 2)
    assert found.about["asymmetry"] == pytest.approx(np.linalg.norm(a - a.T) / 2 / np.linalg.norm(a))


@pytest.mark.parametrize(
    ("content", "options", "nodes"),
    [
        ("% bip unweighted\n% 3 2 2\n1 1\n1 2\n2 1\n", {}, ["left:1", "left:2", "right:1", "right:2"]),
        ("user,item\n1,1\n1,2\n2,1\n", {"bipartite": True}, ["user:1", "user:2", "item:1", "item:2"]),
        ("a 8\na 9\nb 8\n", {"bipartite": True}, ["a", "b", "8", "9"]),
        (",x,y\na,1,1\nb,1,0\n", {"bipartite": True}, ["a", "b", "x", "y"]),
        ("1 1\n1 0\n", {"bipartite": True, "text": "table"}, ["row:0", "row:1", "column:0", "column:1"]),
    ],
)
def test_two_sides_stay_apart(read, content, options, nodes):
    found = read(content, **options)
    assert found.toarray().tolist() == [[0, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 0], [1, 0, 0, 0]]
    assert (found.nodes.tolist(), found.about["sides"]) == (nodes, [2, 2])


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml, nx.write_gexf, nx.write_pajek])
@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_graph_files_keep_names_weights_and_lone_nodes(tmp_path, write, kind):
    graph = kind([("Zoë", "van Dyk", {"weight": 2.5}), ("van Dyk", "7", {"weight": 1.0}), ("7", "7", {"weight": 4.0})])
    graph.add_node("alone")
    write(graph, tmp_path / "graph")
    found = mmfcli.read(tmp_path / "graph")
    assert found.nodes.tolist() == list(graph)
    np.testing.assert_equal(found.toarray(), nx.to_numpy_array(graph.to_undirected()))


NODES = 'node [ id 0 label "a" ] node [ id 1 label "b" ] node [ id 2 label "{}" ]\n'
EDGES = "edge [ source 0 target 1 value 3 ] edge [ source 1 target 0 value 3 ] edge [ source 1 target 2 value 3 ]\n"


@pytest.mark.parametrize(
    ("content", "nodes"),
    [
        ('Creator "a program"\ngraph\n[\n' + NODES.format("c") + EDGES + "]", ["a", "b", "c"]),
        ("graph [ " + NODES.format("a") + EDGES + "]", [0, 1, 2]),
        ("% a remark\r\n*Vertices 3\r\n*Arcs\r\n1 2 3\r\n*Edges\r\n2 3 3\r\n", [1, 2, 3]),
        ('*vertices 3 1\n1 "a b" 0.1 0.2\n\n2 c\n3 "d"\n*edges\n1 2 3\n2 3 3\n', ["a b", "c", "d"]),
    ],
)
def test_graph_files_that_networkx_alone_would_not_read(read, content, nodes):
    found = read(content)
    assert (found.nodes.tolist(), found.toarray().tolist()) == (nodes, (3 * dense(path(3))).tolist())


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("*Vertices 3\n*Arcslist\n1 2 3\n", "Arcslist"),
        ("*Vertices 2\n*Edges\n1 5\n", "not among the 2"),
        ("<!DOCTYPE html>\n<html>404</html>", "HTML"),
        ("# Created by Octave\n# name: A\n# type: sparse matrix\n# nnz: 2\n1 1 2\n2 2 1\n", "Octave"),
        ("# name: A\n# type: matrix\n1 2\n\n# name: B\n# type: matrix\n3 4\n", "Octave"),
        ("Title   KEY\n   3   1   1   1   0\nRSA   3   3   2   0\n(16I5) (16I5) (5E16.8)\n", "Harwell-Boeing"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "Excel"),
        ("c a graph\np edge 3 2\ne 1 2\ne 2 3\n", "DIMACS"),
        ("digraph G {\na -> b\n}\n", "Graphviz"),
        ('{"nodes": []}', "JSON"),
        ("1 1:0.5 7:2\n-1 2:0.5 3:1\n", "LIBSVM"),
    ],
)
def test_other_formats_are_refused_by_name(read, content, name):
    with pytest.raises(MMFError, match=name):
        read(content)


def test_tuples_are_not_cut_at_their_commas(read):
    with pytest.raises(MMFError, match="part of an id"):
        read("\n".join(nx.generate_edgelist(nx.grid_2d_graph(3, 3))), unweighted=True)
