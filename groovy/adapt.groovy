// Fit the model to the project's annotations, and save it in the project's folder ki67qp.

// Options of `ki67qp adapt`, such as ['--method', 'ptm-net'].
def options = []

def ki67qp = new GroovyClassLoader(getClass().classLoader).parseClass(new File('@LIBRARY@'))
ki67qp.newInstance(project: getProject(), current: getCurrentImageData(), log: this.&println)
    .adapt('adapted.onnx', options)
