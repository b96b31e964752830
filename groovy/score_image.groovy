// Score Ki-67 in the open image.

// Options of `ki67qp score`, such as ['--method', 'ptm-net', '--nuclei', 'all'].
def options = []

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .scoreImage(options)
